"""Risk-averse image classification under domain shift.

The names in `__init__.pyi` are imported on first use, so `import rads_jax` is instant and touches
no device.
"""

import time as _time

import lazy_loader

__version__ = "0.5.1"
_IMPORTED_AT = _time.time()  # Code that was changed after this may not be the code that runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
