"""Rerun the simulation study of Fonseca (2018): which criterion finds the true number of clusters?

J. R. S. Fonseca, "Information Criteria's Performance in Finite Mixture Models with Mixed Features",
Journal of Scientific Research & Reports 21(1), 1-9, doi:10.9734/JSRR/2018/9004.

Results are saved as they come. After an interruption, the same command resumes.
"""

import argparse
import sys
from pathlib import Path

import bayesmix as bm

# Table 2 of the paper is `bm.study.paper.FACTORS`: the rows, the clusters, the normal and the categorical columns,
# and the separation. Each categorical column has five levels. The paper calls clusters well separated at a relative
# entropy of 0.95 or more, and gives no level for ill: here they are 0.97 and 0.70.
REPLICATIONS = 5

# Section 4.2: EM from 50 random starts, each run until the log-likelihood gains less than 1e-6.
CANDIDATES = range(1, 9)
STARTS = 50
TOLERANCE = 1e-6


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, metavar="DIR", help="folder for the results (default: under output/)")
    parser.add_argument(
        "--replications", type=int, metavar="N", help=f"data sets in each cell (default: {REPLICATIONS})"
    )
    parser.add_argument("--seed", type=int, default=0, help="seed of the whole study (default: 0)")
    parser.add_argument("--workers", type=int, metavar="N", help="processes to use (default: one for each core)")
    parser.add_argument(
        "--quick", action="store_true", help="a first look: one data set of 400 rows in each of 24 cells"
    )
    parser.add_argument("--posterior", action="store_true", help="add the posterior over K and LOO as selectors")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    return parser.parse_args()


def main(options: argparse.Namespace) -> None:
    bm.keep_compiled_code()
    factors = bm.study.paper.FACTORS | ({"n": [400]} if options.quick else {})
    replications = (1 if options.quick else REPLICATIONS) if options.replications is None else options.replications
    variants = [name for name in ("quick", "posterior") if getattr(options, name)]
    out = options.out or Path("output", "-".join(["fonseca2018", *variants]))
    selectors = bm.study.CRITERION_SELECTORS | (bm.study.POSTERIOR_SELECTORS if options.posterior else {})

    with bm.study.pool(options.workers, options.scheduler) as executor:
        results = bm.study.run(
            bm.study.Design(factors, replications),
            selectors,
            k=CANDIDATES,
            starts=STARTS,
            tol=TOLERANCE,
            seed=options.seed,
            out=out,
            executor=executor,
        )
    print(results)
    bm.report.write_replication(results, out)
    print(f"\nThe tables, figures and tests are in {out / 'report.md'}")


if __name__ == "__main__":
    try:
        main(arguments())
    except (bm.DataError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command resumes the study.")
