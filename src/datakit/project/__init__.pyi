from .demo import DemoSettings as DemoSettings
from .demo import draw_demo as draw_demo
