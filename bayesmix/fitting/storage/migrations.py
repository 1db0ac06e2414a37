"""Older model files, rewritten as the present format. Each step takes JSON to JSON, and never changes."""

from collections.abc import Callable
from typing import Any

type Json = dict[str, Any]


def _plain(value: Any) -> Any:
    """Format 1 wrapped each array, dict and object in a description of its Python type."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return value["array"]
    return {key: _plain(item) for key, item in value.get("items", value.items())}


def _block(part: Json, names: list[Any], theta: Json, statistics: list[list[float]]) -> Json:
    """A part of a format 1 mixture. It takes its share from the front of each cluster's `statistics`."""
    kind, d = part["class"].lower(), len(part["columns"])
    match kind:
        case "proportions" | "logit":
            site, width = "membership", 1 + len(part.get("centre", ()))
        case "categorical":
            site, width = f"categorical{part['levels']}", d * part["levels"]
        case "correlated":
            site, width = f"correlated{part['number']}", 1 + d + d * (d + 1) // 2
        case _:
            site, width = kind, d * {"normal": 3, "poisson": 2, "hurdle": 5}[kind]
    measured = part.get("rest", {}) | part
    return {
        "type": kind,
        "columns": [names[position] for position in part["columns"]],
        "constants": {
            name: measured[name] for name in ("spike", "centre", "scale", "floor", "average") if name in measured
        },
        "parameters": theta[site],
        "statistics": [[sums.pop(0) for _ in range(width)] for sums in statistics],
    }


def _column(column: Json) -> Json:
    """Format 1 did not record how numbers were written, so any unit is taken as it then was."""
    unknown: Json = {"labels": [], "decimal": None, "grouped": False, "unit": None, "tick": None}
    return {name: column[name] for name in ("name", "type", "levels", "missing")} | unknown


def _weights(name: Any) -> Json | None:
    return None if name is None else _column({"name": name, "type": "normal", "levels": [], "missing": []})


def _from_format_1(stored: Json) -> Json:
    schema, mixture, optimum, evidence, settings = (
        _plain(stored[name]) for name in ("schema", "mixture", "optimum", "evidence", "settings")
    )
    names = [column["name"] for column in schema["columns"] + schema["covariates"]]
    statistics = [list(sums) for sums in optimum["statistics"]]
    membership, *blocks = (
        _block(part, names, optimum["theta"], statistics) for part in (mixture["membership"], *mixture["families"])
    )
    prior = settings["prior"] and {name: value for name, value in settings["prior"].items() if name != "class"}
    return {
        "what": stored["what"],
        "format": 2,
        "version": stored["version"],
        "columns": [_column(column) for column in schema["columns"]],
        "covariates": [_column(column) for column in schema["covariates"]],
        "frequencies": _weights(schema["frequencies"]),
        "weights": _weights(schema["weights"]),
        "declared": [_column(column) for column in schema["others"]],
        "left_out": [{"name": name, "reason": reason} for name, reason in schema["left_out"]],
        "structure": {"variance": schema["variance"], "correlated": schema["correlated"]},
        "membership": membership,
        "blocks": blocks,
        "summary": {name: evidence[name] for name in ("n", "log_likelihood", "entropy", "proportions")}
        | {"smaller": list(evidence["smaller"].items()), "infinite": []},
        "search": {name: settings[name] for name in ("starts", "tol", "seed")}
        | {name: optimum[name] for name in ("objective", "converged", "starts_at_best")}
        | {"prior": prior, "starts_run": optimum["starts"]},
    }


def _named_block(block: Json, number: int, columns: list[Json]) -> Json:
    """Format 3 names a block as its sites are named, and counts the rows that have each column of a group."""
    name, statistics = block["type"], block["statistics"]
    if number == 0:
        name = "membership"
    elif name == "categorical":
        name += str(next(len(column["levels"]) for column in columns if column["name"] == block["columns"][0]))
    elif name == "correlated":
        name += str(number)
        statistics = [sums[:1] * len(block["columns"]) + sums for sums in statistics]
    return {"name": name, "columns": block["columns"], "parameters": block["parameters"], "statistics": statistics}


def _from_format_2(stored: Json) -> Json:
    """Format 3 has more structures, and keeps constants by column, since the blocks follow from the structure."""
    columns, blocks = stored["columns"], [stored["membership"], *stored["blocks"]]
    constants = {
        repr(column): {name: values[index] for name, values in block["constants"].items()}
        for block in stored["blocks"]
        for index, column in enumerate(block["columns"])
    }
    added = ("direct_effects", "transforms", "common", "equal_variances", "varying_slopes")
    return {name: value for name, value in stored.items() if name != "membership"} | {
        "format": 3,
        "structure": stored["structure"] | {"noise": False} | {name: [] for name in added},
        "constants": [constants[repr(column["name"])] for column in columns],
        "terms": stored["membership"]["constants"],
        "blocks": [_named_block(block, number, columns) for number, block in enumerate(blocks)],
    }


def _from_format_3(stored: Json) -> Json:
    """Format 4 has groups, a survey design, and names for columns and clusters. Older criteria ignored the design."""
    lists = {role: [own | {"title": ""} for own in stored[role]] for role in ("columns", "covariates", "declared")}
    singles = {role: stored[role] and stored[role] | {"title": ""} for role in ("frequencies", "weights")}
    return (stored | lists | singles) | {
        "format": 4,
        "has_groups": False,
        "sampling": [],
        "structure": stored["structure"] | {"overdispersed": []},
        "summary": stored["summary"] | {"names": [], "design_effect": 1.0},
        "search": stored["search"] | {"safeguards": True},
    }


MIGRATIONS: dict[int, Callable[[Json], Json]] = {1: _from_format_1, 2: _from_format_2, 3: _from_format_3}
"""For each older format, the step to the next."""
