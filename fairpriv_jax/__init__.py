"""Diagnose, map and train private and fair classifiers.

Names load on first use, so that the command line starts without importing JAX.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
