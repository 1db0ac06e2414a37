from . import datasets as datasets
from . import plot as plot
from . import report as report
from . import study as study
from .cache import keep_compiled_code as keep_compiled_code
from .errors import DataError as DataError
from .families.prior import Prior as Prior
from .fitting.estimation import fit as fit
from .fitting.estimation import select as select
from .fitting.modelling import numpyro_model as numpyro_model
from .fitting.result import Fit as Fit
from .fitting.selection import Selection as Selection

__version__: str
