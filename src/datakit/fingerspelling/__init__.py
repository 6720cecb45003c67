"""The four scores of BANZ-FS: isolated recognition, detection, spotting and words in context."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
