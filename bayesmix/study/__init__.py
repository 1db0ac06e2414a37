"""Simulation studies: a design gives data sets, selectors choose K for each, and one tidy table holds the choices.

The public names are listed in `__init__.pyi`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
