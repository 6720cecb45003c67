from .curating import Curated as Curated
from .curating import curate as curate
from .settings import CrowdTables as CrowdTables
from .settings import CurateRecord as CurateRecord
from .settings import CurateSettings as CurateSettings
from .settings import Step as Step
