"""Times bayesmix beside its peers, on the same tables and cores, with the log-likelihoods reached.

    uv run benchmarks/run.py                # every suite
    uv run benchmarks/run.py sweep default  # some of them

Each suite runs in a process of its own, pinned to its cores where the system allows. R's packages are used if
`Rscript` has them.
"""

import argparse
import os
import subprocess
import sys

CORES = {
    "sweep": 1,
    "release": 1,
    "layouts": 1,
    "structures": 2,
    "default": 1,
    "learning": 1,
    "screening": 1,
    "learning_at_scale": 2,
    "cold": 1,
    "ground": 1,
    "groups": 1,
    "blrt": 1,
    "passes": 1,
    "samplers": 1,
    "functions": 2,
    "shapes": 2,
    "scale": 2,
    "waits": 2,
    "reading": 2,
}


def launch(suite):
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(CORES[suite]))
    command = [sys.executable, __file__, "--here", suite]
    subprocess.run(command, env=os.environ | threads, check=True)


def run_here(suite):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-CORES[suite] :])
    import against_peers
    import alone
    import learning
    import pandas as pd
    import waits

    from bayesmix.report.markdown import markdown

    function = next(
        getattr(module, suite) for module in (against_peers, alone, learning, waits) if hasattr(module, suite)
    )
    rows = pd.DataFrame(function())
    print(
        f"\n## {suite}, {CORES[suite]} "
        f"core(s)\n\n{function.__doc__}\n\n{markdown(rows.set_index(rows.columns[0]), '.2f')}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(CORES))
    parser.add_argument("--here", choices=CORES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.suites) - set(CORES):
        parser.error(f"there is no suite {unknown.pop()}")
    if options.here:
        run_here(options.here)
    else:
        for name in options.suites or CORES:
            launch(name)
