"""`numpyro_model`: the mixture for NumPyro's own inference."""

from collections.abc import Callable
from typing import Unpack

from bayesmix.errors import DataError
from bayesmix.families.prior import Prior
from bayesmix.fitting.estimation import candidates
from bayesmix.fitting.result import Fit
from bayesmix.fitting.specifying import ModelOptions, specify
from bayesmix.inference.numpyro_model import mixture_model
from bayesmix.model.column_priors import with_column_priors
from bayesmix.model.mixture import Theta


def numpyro_model(
    data: object, k: int | None = None, *, prior: Prior | None = None, **options: Unpack[ModelOptions]
) -> Callable[..., Theta]:
    """The mixture as a plain NumPyro model, for NUTS, SVI, Predictive or a model of your own.

    `model()` conditions on the table, and `model(observed=False)` draws new rows. `docs/model.md` lists the
    sites, and `Fit.sites` holds a fit's estimates under the same names. A row of frequency f stands f times in
    the site `rows`. Survey weights scale that site, which NumPyro's pointwise `log_likelihood` leaves out.

    Args:
        data: A DataFrame, described by the keywords of `select`, or a `Fit`.
        k: The number of clusters. A fit supplies its own.
        prior: By default the fit's prior, or else `Prior()`.

    Returns:
        A function for NumPyro, which returns the parameters.

    Raises:
        DataError: If a fit comes with keywords that describe a table, or has no rows.

    Examples:
        >>> from numpyro import handlers
        >>> import bayesmix as bm
        >>> model = bm.numpyro_model(bm.datasets.penguins(), 2)
        >>> handlers.trace(handlers.seed(model, 0)).get_trace()["membership.proportions"]["value"].shape
        (2,)
    """
    if isinstance(data, Fit):
        if options:
            raise DataError(f"A fit already describes its table, so `{next(iter(options))}` cannot be given with it.")
        table, specification = data.rows(), data.specification
        k, prior = data.k if k is None else k, prior or data.settings.prior
    else:
        table, specification = specify(data, **options)
    (k,) = candidates([k])  # type: ignore[list-item]
    # NumPyro's `log_likelihood` and `Predictive` ignore a scale, so frequencies have to be rows.
    rows = table.by_frequency("The NumPyro model") if table.frequencies.max() > 1 else slice(None)
    survey_weights = (table.weights / table.frequencies)[rows]
    prior = (prior or Prior()).checked()
    mixture = with_column_priors(specification, prior, table.schema.levels).mixture
    return mixture_model(mixture, prior, k, table.values[:, rows], survey_weights)
