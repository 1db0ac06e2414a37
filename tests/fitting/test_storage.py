import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

STORED = Path(__file__).parents[1] / "stored"


def test_saving_and_loading(table, tmp_path):
    table = table.assign(
        id=[f"secret{row}" for row in range(300)], w=np.arange(300) % 3 + 1.0, c2=table["c2"].map("é{}".format)
    )
    fit = bm.fit(table, 3, weights="w", missing={"x1": [-99]})
    fit.save(tmp_path / "model.json")
    loaded, new = bm.load(tmp_path / "model.json"), table.assign(x1=-99)
    assert "secret" not in (tmp_path / "model.json").read_text()
    assert loaded.predict_proba(new).equals(fit.predict_proba(new))
    assert loaded.profiles.equals(fit.profiles)
    assert loaded.criteria.equals(fit.criteria)
    with pytest.raises(bm.DataError, match="no rows"):
        loaded.predict()
    assert bm.classification(loaded, data=table).equals(bm.classification(fit))
    with pytest.raises(bm.DataError, match="not the table"):
        bm.classification(loaded, data=table[:200])


@pytest.mark.parametrize(
    ("model", "rows", "bic", "first_mean"),
    [
        ("format1/model.json", "format1/scored.csv", 7753.05785, 1.39377),
        ("format2/model.json", "format1/scored.csv", 7753.05785, 1.39377),
        ("format3/model.json", "format1/scored.csv", 7753.05785, 1.39377),
        ("format1/weighted.json", "format1/weighted.csv", 6984.38778, 71.75311),
    ],
)
def test_released_models_open_whole(tmp_path, model, rows, bic, first_mean):
    """The files and figures are from the release that wrote them. Never write them again: add new ones."""
    fit, rows = bm.load(STORED / model), pd.read_csv(STORED / rows)
    fit.save(tmp_path / "again.json")
    for opened in (fit, bm.load(tmp_path / "again.json")):
        np.testing.assert_allclose(opened.predict_proba(rows), rows.filter(like="probability"), atol=1e-6)
        assert [opened.criteria["BIC"], opened.profiles.iloc[0, 0]] == pytest.approx([bic, first_mean], abs=1e-4)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:300], "damaged"),
        (lambda text: "[]", "not a bayesmix model"),
        (lambda text: text.replace('"format": 4', '"format": 5'), "Upgrade"),
        (lambda text: text.replace('"normal"', '"Popen"'), "damaged"),
    ],
)
def test_files_that_are_no_model(selection, tmp_path, damage, message):
    selection.best.save(path := tmp_path / "model.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(bm.DataError, match=message):
        bm.load(path)


def block(model, kind):
    return next(block for block in model["blocks"] if block["name"].startswith(kind))


EDITS = {
    "a level added": lambda model: model["columns"][1]["levels"].append(6),
    "a level removed": lambda model: model["columns"][1]["levels"].pop(),
    "a level twice": lambda model: model["columns"][1].update(levels=[1, 1, 3, 4, 5]),
    "a covariate's level added": lambda model: model["covariates"][1]["levels"].append(6),
    "a column removed": lambda model: model["columns"].pop(0),
    "a column renamed": lambda model: model["columns"][0].update(name="other"),
    "a type changed": lambda model: model["columns"][2].update(type="normal"),
    "variances made equal": lambda model: model["structure"].update(variance="equal"),
    "a group dissolved": lambda model: model["structure"].update(correlated=[]),
    "noise added": lambda model: model["structure"].update(noise=True),
    "a transform added": lambda model: model["structure"].update(transforms=[["x1", "log"]]),
    "a direct effect added": lambda model: model["structure"].update(direct_effects=[["c1", "x1"]]),
    "a column made common": lambda model: model["structure"].update(common=["x1"]),
    "a negative variance": lambda model: block(model, "normal")["parameters"].update(precision=[[-1.0], [1.0]]),
    "a negative scale": lambda model: model["constants"][0].update(scale=-1.0),
    "a cluster's mean removed": lambda model: block(model, "normal")["parameters"]["location"].pop(),
    "probabilities that add up to 5": lambda model: block(model, "categorical")["parameters"].update(
        probabilities=[[[1.0] * 5]] * 2
    ),
    "text for a number": lambda model: model["summary"].update(n="many"),
    "an unknown field": lambda model: model["search"].update(speed=1),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_model_whose_parts_disagree_is_refused(tmp_path, edit):
    bm.load(STORED / "format1" / "model.json").save(path := tmp_path / "model.json")
    EDITS[edit](model := json.loads(path.read_bytes()))
    path.write_text(json.dumps(model))
    with pytest.raises(bm.DataError, match="damaged"):
        bm.load(path)


def test_a_released_model_with_a_level_added_is_refused(tmp_path):
    text = (STORED / "format1" / "model.json").read_text().replace("[1, 2, 3, 4, 5]", "[0, 1, 2, 3, 4, 5]", 1)
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(bm.DataError, match="levels have changed"):
        bm.load(tmp_path / "model.json")
