from .adding import FeatureRecord as FeatureRecord
from .adding import FeatureSettings as FeatureSettings
from .adding import add_features as add_features
from .caveats import SKIN_CAVEAT as SKIN_CAVEAT
from .caveats import SKIN_COLUMNS as SKIN_COLUMNS
from .lengths import clip_seconds as clip_seconds
from .z_scores import within_label_z as within_label_z
