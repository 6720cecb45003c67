"""What may explain a failure, as manifest columns: length, quality, speed and the like."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
