"""The command line: arguments in, library calls, messages out.

Commands import the library when they run, so that ``priorid --help`` does not wait for it.
"""

import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import NoReturn

from cyclopts import App, CycloptsError

from priorid.cli.app import app as browse
from priorid.cli.demo import demo
from priorid.cli.describe import describe
from priorid.cli.design import design
from priorid.cli.export import export
from priorid.cli.fit import add_family_flags, fit
from priorid.cli.inspect import inspect
from priorid.cli.monitor import monitor
from priorid.cli.simulate import simulate
from priorid.cli.tune import tune
from priorid.errors import PrioridError, SettingError
from priorid.summary import printable

# The last two are what a shell reports of a program that SIGINT or SIGPIPE ended.
FAILED, MISUSED, BROKEN, INTERRUPTED, PIPE_CLOSED = 1, 2, 70, 130, 141

app = App(
    name="priorid",
    help="Identify a dynamic model from logged inputs and outputs.",
    help_format="plaintext",
    version=lambda: version("priorid"),
)
_COMMANDS: list[Callable[..., None]] = [
    demo,
    browse,
    inspect,
    fit,
    simulate,
    describe,
    design,
    monitor,
    tune,
    export,
]
for _place, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_place)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. An error is one line on stderr and an exit code, never a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say(f"warning: {message}")
            if "fit" in app.parse_commands(arguments)[0]:
                add_family_flags()
            command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        sys.exit(PIPE_CLOSED)
    except (CycloptsError, SettingError) as error:
        _stop(error, MISUSED)
    except PrioridError as error:
        _stop(error, FAILED)
    except OSError as error:
        _stop(f"{error.filename}: {error.strerror}." if error.filename else error, FAILED)
    except MemoryError:
        _stop("Out of memory. Use less data (--cut, --decimate) or a smaller model.", FAILED)
    except KeyboardInterrupt:
        _stop("Interrupted.", INTERRUPTED)
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        _stop(f"A fault in priorid: {error!r}. PYTHONDEVMODE=1 shows where.", BROKEN)


def _say(message: str) -> None:
    print("priorid:", *printable(message).split(), file=sys.stderr)


def _stop(error: Exception | str, code: int) -> NoReturn:
    _say(f"error: {error}")
    sys.exit(code)
