from .archives import file_writer as file_writer
from .edits import Derivative as Derivative
from .edits import derive as derive
from .edits import encode as encode
from .settings import AugmentRecord as AugmentRecord
from .settings import AugmentSettings as AugmentSettings
from .settings import Edit as Edit
