"""Times the paper's 360 fits and ten million rows on JAX's default device, and compares its choices with the CPU's.

uv run benchmarks/accelerator.py
"""

import os

import jax
import loky
from peers import timed
from tables import generated

import bayesmix as bm


def study():
    """The seconds of a first run and of a second, and the choices."""
    design = bm.study.Design(bm.study.paper.FACTORS, 5)
    with bm.study.pool() as executor:
        (first, results), (again, _) = (
            timed(bm.study.run, design, starts=50, executor=executor, progress=False) for _ in range(2)
        )
    return first, again, results.table


def ten_million_rows():
    table = generated(10**7, 4, 10, 10)
    for name, ks in (("K = 4", [4]), ("K = 1 to 8", range(1, 9))):
        seconds, selection = timed(bm.select, table, ks, criterion="BIC")
        print(f"Ten million rows, {name}: {seconds:.0f} s, and BIC chooses {selection.best.k}.", flush=True)


if __name__ == "__main__":
    first, again, table = study()
    print(
        f"The paper's 360 fits on {jax.devices()[0].device_kind}: {first:.0f} s, and {again:.0f} s again.", flush=True
    )
    os.environ["JAX_PLATFORMS"] = "cpu"  # for the processes started from here on
    with loky.ProcessPoolExecutor(1) as process:
        first, again, on_cpu = process.submit(study).result()
    agreement = (table["chosen"] == on_cpu["chosen"]).groupby(table["criterion"], sort=False).sum()
    print(
        f"On {loky.cpu_count()} cores: {first:.0f} s, and {again:.0f} s again. The same choices: {agreement.to_dict()}"
    )
    ten_million_rows()
