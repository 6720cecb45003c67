"""The manifest: one row per sample, with its schema, label map, keys and fingerprint."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
