"""``priorid app``."""

from importlib.util import find_spec
from pathlib import Path

from priorid.errors import PrioridError


def app(*files: Path, port: int = 0, browser: bool = True) -> None:
    """Go from a log to a controller, in your browser.

    Parameters
    ----------
    files
        Logs to open, or work that the app saved.
    port
        The port on 127.0.0.1. By default any that is free.
    browser
        Open the browser. With --no-browser, open the printed link yourself.
    """
    if not find_spec("nicegui"):
        raise PrioridError('The app needs NiceGUI. Run: pip install "priorid[app]"')
    from priorid.app.server import serve

    serve(files, port, browser)
