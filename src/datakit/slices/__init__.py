"""Whom a model fails: scores by group, with the signer as the unit of uncertainty."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
