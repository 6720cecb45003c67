"""Lineage from pixels: which images are copies or near-identical frames of one another."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
