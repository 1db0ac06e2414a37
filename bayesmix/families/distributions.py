"""NumPyro's distributions, loaded whole. The families import this when they first declare a prior.

ArviZ registers NumPyro to be loaded lazily. If a program then imports one of its packages first, that package is
run twice and loses its submodules. Python's lock on this module also keeps two threads from loading NumPyro at once.
"""

import sys

from numpyro import distributions as dist

__all__ = ["dist"]

for _name in [name for name in sys.modules if name.startswith("numpyro.")]:
    _package, _, _submodule = _name.rpartition(".")
    vars(sys.modules[_package]).setdefault(_submodule, sys.modules[_name])
