"""Does the advice of Fonseca (2018) survive real data? The paper's design, with one thing changed at a time.

Results are saved as they come. After an interruption, the same command resumes.
"""

import argparse
import re
import sys
from math import ceil, prod
from pathlib import Path
from typing import Any

import bayesmix as bm

# Each scenario overrides factors of the paper's design, or adds a keyword of `bm.study.generate`.
MODEL_HOLDS: dict[str, dict[str, Any]] = {
    "the paper's design": {},
    "the same, by MAP": {},
    **{f"separation {entropy}": {"separation": [entropy]} for entropy in (0.5, 0.6, 0.8, 0.9, 0.99)},
    "a cluster of 3%": {"smallest": [0.03], "separation": ["well", 0.85]},  # the proportions alone give 0.81 at K = 2
    "one true cluster": {"k": [1]},
    **{f"n = {n:,}": {"n": [n]} for n in (100, 200, 5000, 20_000)},
    "25% of cells missing": {"missing": [0.25]},
    "4 noise columns": {"n_noise": [4]},
}
MODEL_FAILS: dict[str, dict[str, Any]] = {
    **{f"one pair correlated {r}": {"correlation": [r]} for r in (0.2, 0.5)},
    "one item copied 30%": {"copying": [0.3]},
    **{f"one column log-normal {sigma}": {"skew": [sigma]} for sigma in (0.25, 1.0)},
    "heavy tails, t(5)": {"tails": [5]},
    "1% outliers": {"outliers": [0.01]},
    "a factor behind all columns": {"factor": [0.25]},
    "every fault at once": {"correlation": [0.5], "copying": [0.3], "skew": [0.5], "tails": [5], "outliers": [0.01]},
    "one skewed, dependent cluster": {"k": [1], "correlation": [0.5], "skew": [1.0]},
}

# The bootstrap and the posterior cost about thirty times as much as the criteria, so they get these at n = 400.
WITH_CHECKS = ["the paper's design", "one true cluster", "one pair correlated 0.5", "one column log-normal 1.0"]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, metavar="DIR", help="folder for the results (default: under output/)")
    parser.add_argument(
        "--data-sets",
        type=int,
        metavar="N",
        help="at least this many in a scenario (default: 72, or 24 with --checks)",
    )
    parser.add_argument("--checks", action="store_true", help="add BLRT and the posterior checks, on fewer scenarios")
    parser.add_argument(
        "--only", nargs="+", choices=[*MODEL_HOLDS, *MODEL_FAILS], metavar="NAME", help="run just these scenarios"
    )
    parser.add_argument("--seed", type=int, default=0, help="seed of the whole study (default: 0)")
    parser.add_argument("--workers", type=int, metavar="N", help="processes to use (default: one for each core)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    return parser.parse_args()


def main(options: argparse.Namespace) -> None:
    bm.keep_compiled_code()
    out = options.out or Path("output", "robustness-checks" if options.checks else "robustness")
    scenarios, base = (
        MODEL_HOLDS | MODEL_FAILS,
        bm.study.paper.FACTORS | {"n": [400]} if options.checks else bm.study.paper.FACTORS,
    )
    selectors = bm.study.CRITERION_SELECTORS | bm.study.RULE_SELECTORS
    if options.checks:
        selectors |= bm.study.POSTERIOR_SELECTORS | {"BLRT": bm.study.bootstrap_test}

    studies = {}
    with bm.study.pool(options.workers, options.scheduler) as executor:
        for name in options.only or (WITH_CHECKS if options.checks else scenarios):
            print(name, file=sys.stderr)
            factors = base | scenarios[name]
            wanted = options.data_sets or (24 if options.checks else 72)
            wanted *= min(2000 / max(factors["n"]), 1)  # long tables get fewer
            studies[name] = bm.study.run(
                bm.study.Design(factors, ceil(wanted / prod(map(len, factors.values())))),
                selectors,
                prior=bm.Prior() if "MAP" in name else None,
                seed=options.seed + ("MAP" in name),  # or it would repeat the data sets of the paper's design
                out=out / "scenarios" / re.sub(r"\W+", "-", name),
                executor=executor,
            )
    results = bm.study.combine(studies, "scenario")
    bm.report.write_robustness(results, out, misspecified=MODEL_FAILS)
    print(f"{results}\n\nThe rates for each scenario are in {out / 'report.md'}")


if __name__ == "__main__":
    try:
        main(arguments())
    except (bm.DataError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command resumes the study.")
