from .errors import GladeError as GladeError
from .errors import InputError as InputError
from .errors import unknown_name as unknown_name
from .atomic import atomic_write as atomic_write
from .model import Model as Model
from .model import load_model as load_model
