"""Results written to files: the report on an analyst's table, and the report on a study."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
