"""The DVC project: its parameters, its stages, its template and the demo dataset."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
