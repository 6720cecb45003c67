from .demo import DemoSettings as DemoSettings
from .demo import draw_demo as draw_demo
from .params import Params as Params
from .params import read_params as read_params
from .stages import run_stage as run_stage
from .standings import Standing as Standing
from .standings import read_standings as read_standings
from .template import init as init
