from .z_scores import within_label_z as within_label_z
