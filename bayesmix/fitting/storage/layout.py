"""What `model.json` holds. These names are the file format, and no class of the engine is.

Any change here needs a higher `FORMAT`, a step in `migrations`, and files of the old format under `tests/stored`.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

FORMAT = 4

type Value = str | int | float | bool
type Name = Value | tuple[Value, ...] | None
type Arrays = dict[str, list[Any]]
type Count = Annotated[int, Meta(ge=0)]


class Record(Struct, forbid_unknown_fields=True):
    pass


class Column(Record):
    """How a column's cells are read."""

    name: Name
    type: str
    levels: tuple[Value, ...]
    missing: tuple[Value, ...]
    labels: tuple[tuple[Value, str], ...]  # each code with its value label
    decimal: Annotated[str, Meta(pattern="^[.,]$")] | None
    grouped: bool  # whether thousands were separated
    unit: str | None  # "" for plain numbers, and null if unknown
    tick: Value | None
    title: str  # its variable label


class Sampling(Record):
    role: Annotated[str, Meta(pattern="^(strata|psu|subpopulation)$")]
    name: Name  # null if it was an array
    levels: tuple[Value, ...]  # those that make up a subpopulation


class LeftOut(Record):
    name: Name
    reason: str


class Structure(Record):
    variance: Annotated[str, Meta(pattern="^(varying|equal)$")]
    correlated: tuple[tuple[Name, ...], ...]
    direct_effects: tuple[tuple[Name, Name], ...]
    transforms: tuple[tuple[Name, str | float], ...]
    noise: bool
    common: tuple[Name, ...]
    equal_variances: tuple[Name, ...]
    varying_slopes: tuple[Name, ...]
    overdispersed: tuple[Name, ...]


class Block(Record):
    """A part of the mixture. Its name and its arrays follow the NumPyro sites in `docs/model.md`."""

    name: str
    columns: tuple[Name, ...]
    parameters: Arrays
    statistics: list[list[float]]  # each cluster's sums


class Summary(Record):
    n: Annotated[float, Meta(gt=0)]
    log_likelihood: float
    entropy: float  # minus the sum of tau log tau
    proportions: list[float]
    names: tuple[str | int, ...]  # of the clusters, or none if they are numbered in order
    design_effect: Annotated[float, Meta(gt=0)]
    smaller: tuple[tuple[int, float], ...]  # each smaller K, with its log-likelihood
    infinite: tuple[tuple[Count, Count], ...]  # the coefficients that are, by later cluster and term, from 0


class Search(Record):
    prior: dict[str, float] | None
    starts: Count | None
    tol: float
    seed: Count
    safeguards: bool
    objective: float
    converged: bool
    starts_run: Count
    starts_at_best: Count


class Model(Record):
    what: Literal["bayesmix model"]
    format: int
    version: str
    columns: tuple[Column, ...]
    covariates: tuple[Column, ...]
    has_groups: bool  # the last of the covariates then holds them
    frequencies: Column | None
    weights: Column | None
    sampling: tuple[Sampling, ...]
    declared: tuple[Column, ...]  # types and codes given for other columns; the name null stands for any
    left_out: tuple[LeftOut, ...]
    structure: Structure
    constants: tuple[dict[str, float], ...]  # what was measured on each modelled column, such as its centre and scale
    terms: Arrays  # the centre and scale of each of the covariates' terms
    blocks: tuple[Block, ...]
    summary: Summary
    search: Search
