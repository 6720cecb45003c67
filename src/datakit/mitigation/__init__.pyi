from .comparing import compare_mitigations as compare_mitigations
from .output import mitigation_table as mitigation_table
from .output import write_mitigations as write_mitigations
from .reports import MitigationReport as MitigationReport
from .settings import MITIGATIONS as MITIGATIONS
from .settings import MitigationSettings as MitigationSettings
