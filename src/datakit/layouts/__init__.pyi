from .exporting import LAYOUTS as LAYOUTS
from .exporting import LayoutExport as LayoutExport
from .exporting import export_layout as export_layout
from .gate import pass_gate as pass_gate
