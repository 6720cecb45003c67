"""From a download to a verdict on its split, with the evidence and a split that does not leak."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
