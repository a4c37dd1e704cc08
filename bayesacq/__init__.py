"""Which label or measurement should I pay for next, and when should I stop?"""

import lazy_loader

from bayesacq.compat.names import FormerModules

FormerModules.install()

# The public names stand in __init__.pyi and load on first use, which keeps the import quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
