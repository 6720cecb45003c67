from .errors import CheckFailed as CheckFailed
from .errors import InputError as InputError
from .manifest import Manifest as Manifest
