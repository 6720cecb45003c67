"""From collected clips to a dataset: quality filters, crowd votes, intervals and cuts."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
