"""How failures reach the user: one plain message and an exit code."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from glade.cli.text import printable
from glade.errors import GladeError, InputError

FAILURE, MISTAKE, INTERRUPTED = 1, 2, 130


@contextmanager
def exit_codes() -> Iterator[None]:
    """Any exception not named here is a bug, in GLADE or in a user's GLA, and keeps its traceback."""
    try:
        yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        _exit(INTERRUPTED, "interrupted")
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(FAILURE)
    except InputError as error:
        _exit(MISTAKE, f"error: {error}")
    except (GladeError, OSError, MemoryError) as error:
        _exit(FAILURE, f"error: {str(error) or 'out of memory'}")


def _exit(code: int, message: str) -> NoReturn:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
    sys.exit(code)
