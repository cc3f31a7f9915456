from .errors import GladeError as GladeError
from .errors import InputError as InputError
from .errors import unknown_name as unknown_name
