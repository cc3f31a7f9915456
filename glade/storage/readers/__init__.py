"""One reader for each file format. A reader turns files into a stream of small tables."""

from .base import Reader as Reader
from .base import Reread as Reread
from .detect import find_files as find_files
from .detect import reader_for as reader_for
