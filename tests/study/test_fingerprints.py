import subprocess
import sys

import pytest

from bayesmix.study import fingerprints

IMPORTS = "import functools, types, typing, numpy as np, pandas as pd, bayesmix as bm; from scipy import stats"

# Each makes a value `used` from a NUMBER, in a way that printing the value would not show.
PROGRAMS = [
    "used = stats.t(NUMBER)",
    "used = types.SimpleNamespace(g=lambda: NUMBER)",
    "used = np.vectorize(lambda x: x + NUMBER)",
    "used = functools.lru_cache(lambda: NUMBER)",
    "used = functools.partial(max, np.arange(5000) == NUMBER + 2000)",
    "used = functools.singledispatch(lambda x: 0); used.register(int, lambda x: NUMBER)",
    "used = lambda: 0; used.limit = NUMBER",
    "class used(typing.NamedTuple):\n x: int\n def f(self): return NUMBER\nused = used(0)",
    "class used:\n @functools.cached_property\n def f(self): return NUMBER\nused = used()",
    "used = pd.DataFrame({'a': [1]}).astype(['int', 'category'][NUMBER - 1])",
    "used = [[1, 23], [12, 3]][NUMBER - 1]",
    "used = bm.study.population(np.random.default_rng(NUMBER), k=1, separation=0.9, n_normal=1)",
    "used = [types.SimpleNamespace(n=NUMBER) for _ in range(30)]\nfor peer in used: peer.peers = list(used)",
]


def source(program, number):
    return f"{IMPORTS}\n{program.replace('NUMBER', str(number))}\ndef selector(selection): return used, selection.table"


def fingerprint(program, number, **others):
    exec(source(program, number), names := {"__name__": "mine", **others})
    return fingerprints.of(names["selector"])


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_change_in_anything_that_a_function_uses_shows(program):
    assert fingerprint(program, 1) == fingerprint(program, 1, table="a global that it does not use")
    assert fingerprint(program, 1) != fingerprint(program, 2)


def test_another_process_finds_the_same_fingerprints():
    script = f"""
from bayesmix.study import fingerprints
for text in {[source(program, 1) for program in PROGRAMS]!r}:
    exec(text, names := {{"__name__": "mine"}})
    print(fingerprints.of(names["selector"]))
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [fingerprint(program, 1) for program in PROGRAMS]
