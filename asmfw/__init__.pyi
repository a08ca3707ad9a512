from .errors import Aborted as Aborted
from .errors import AsmfwError as AsmfwError
from .errors import InputError as InputError
from .errors import PluginError as PluginError
from .geometry.grid import Grid as Grid
from .geometry.prompt import Prompt as Prompt
from .geometry.volume import Volume as Volume
