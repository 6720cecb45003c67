"""From a download to a manifest: one small reader for each layout, over one engine."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
