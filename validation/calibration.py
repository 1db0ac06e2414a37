"""Does `calibrate` match fresh tables given the truth, and does its interval hold the true rate given a fit?"""

import numpy as np
import pandas as pd

import bayesmix as bm

POPULATIONS, FRESH, N, KS = 24, 60, 400, range(1, 5)
TYPES = {"x1": "normal", "x2": "normal"}


def trial(number):
    rng = np.random.default_rng([2027, number])
    separation = (0.5, 0.6, 0.7, 0.97)[number % 4]
    population = bm.study.population(rng, k=3, n_normal=2, n_categorical=2, separation=separation)
    selections = [
        bm.select(population.schema.decode(population.draw(N, rng)[0]), KS, criterion="BIC", types=TYPES)
        for _ in range(FRESH)
    ]
    fresh = (pd.DataFrame([selection.choices for selection in selections]) == 3).mean()
    options = {"k": [3], "sizes": [], "progress": False}
    known = bm.calibrate(selections[0], truth=population, seed=number, **options).table.droplevel(["k", "n"])["rate"]
    pooled = (known * 50 + fresh * FRESH) / (50 + FRESH)
    z = (known - fresh) / np.sqrt(pooled * (1 - pooled) * (1 / 50 + 1 / FRESH))
    fitted = [
        bm.calibrate(s, seed=1000 * (i + 1) + number, **options).table.droplevel(["k", "n"])
        for i, s in enumerate(selections[:3])
    ]
    return pd.concat([table.assign(true=pooled, z=z, separation=separation) for table in fitted])


if __name__ == "__main__":
    bm.keep_compiled_code()
    with bm.study.pool() as executor:
        rows = pd.concat(executor.map(trial, range(POPULATIONS))).reset_index()
    print(
        f"Given the truth, {(rows['z'].dropna().abs() < 1.96).mean():.1%} of the rates are within 1.96 errors of "
        "fresh tables."
    )
    rows["covered"] = rows["true"].between(rows["lower"], rows["upper"])
    rows["width"] = rows["upper"] - rows["lower"]
    shown = ["covered", "width", "true", "rate", "uncorrected"]
    for by in ("separation", "criterion"):
        print(rows.groupby(by, sort=False)[shown].mean().round(2))
    print("Ill separated:", rows[rows["separation"] <= 0.7][shown].mean().round(3).to_dict())
