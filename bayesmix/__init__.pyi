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

from .checks.verdict import CrossCheck as CrossCheck
from .checks.verdict import cross_check as cross_check
from .checks.prediction import loo as loo
from .checks.predictive import predictive_checks as predictive_checks
from .fitting.counting import PosteriorK as PosteriorK
from .fitting.counting import posterior_k as posterior_k
from .fitting.sampling import gibbs_kernel as gibbs_kernel
from .fitting.sampling import sample as sample

__version__: str
from .checks.quality import classification as classification
from .checks.quality import separation as separation
from .checks.ratio_test import blrt as blrt
from .checks.local_fit import residuals as residuals
from .checks.information import standard_errors as standard_errors
from .checks.external import three_step as three_step
from .checks.structures import compare as compare
from .calibration import calibrate as calibrate
from .estimator import MixedMixture as MixedMixture
from .fitting.storage import load as load
from .table.reading import read_table as read_table
