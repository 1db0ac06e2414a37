import os
import subprocess
import sys

PROGRAM = """
import bayesmix as bm
bm.keep_compiled_code()
import jax
assert jax.jit(lambda x: x + 1)(1.0) == 2
print(jax.config.jax_compilation_cache_max_size)
"""


def test_a_damaged_entry_is_replaced_and_the_size_is_bounded(tmp_path):
    def run():
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)

    assert int(run().stdout) == 500_000_000
    entry = max(tmp_path.glob("*-cache"), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:100])
    again = run()
    assert (again.returncode, again.stderr) == (0, "")
    assert entry.stat().st_size > 100
