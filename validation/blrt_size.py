"""How often does the bootstrap likelihood-ratio test reject the true K at the 5% level?"""

import bayesmix as bm


def rejects(selection):
    test = bm.blrt(selection, k=2, replicates=19, seed=selection.best.settings.seed, progress=False)
    return test.k


if __name__ == "__main__":
    bm.keep_compiled_code()
    factors = {
        "n": 250,
        "k": 2,
        "n_normal": 2,
        "n_categorical": 2,
        "separation": ["well", "ill"],
        "missing": [0.0, 0.1],
    }
    results = bm.study.run(bm.study.Design(factors, 100), [rejects], k=range(1, 4), seed=2027)
    print(results.rates(["separation", "missing"], "overfit"), results.rates(outcome="overfit"), sep="\n")
