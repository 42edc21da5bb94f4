"""Serving the app on the loopback, and opening it in the user's browser."""

import os
import secrets
import signal
import socket
import stat
import sys
import webbrowser
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import uvicorn
from fastapi import FastAPI
from nicegui import ui

from priorid.app import saving
from priorid.app.gate import LOOPBACK, Gate, forwarding_page
from priorid.app.page import Page
from priorid.app.steps import data, fit, judge, knowledge, use
from priorid.app.tasks import collect_warnings
from priorid.app.work import Work
from priorid.errors import SettingError

_STEPS = {
    "Data": data.draw,
    "What you know": knowledge.draw,
    "Fit": fit.draw,
    "Judge": judge.draw,
    "Use": use.draw,
}
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">'
    '<rect width="32" height="32" rx="7" fill="#1560a8"/><path d="M4 24h6c3-13 7-15 18-15" '
    'fill="none" stroke="#fff" stroke-width="3.5" stroke-linecap="round"/></svg>'
)


def serve(files: Sequence[Path], port: int, browser: bool) -> None:
    """Run the app until Ctrl-C, with ``files`` open. Port 0 is any that is free."""
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):  # So that the folder is removed.
        signal.signal(getattr(signal, name), signal.default_int_handler)
    collect_warnings()
    # Only this user can enter the folder, which holds the link and copies of the logs.
    with (
        suppress(KeyboardInterrupt),
        _listening(port) as listener,
        TemporaryDirectory(prefix="priorid-", ignore_cleanup_errors=True) as folder,
    ):
        work, launcher = Work(Path(folder)), Path(folder, "open.html")
        saving.open_files(work, [file.expanduser() for file in files])

        def announce(link: str) -> None:
            lead = "For another browser, open" if launcher.exists() else "priorid is running. Open"
            launcher.touch(0o600)
            launcher.write_text(forwarding_page(link), encoding="utf-8")
            with suppress(OSError):  # Nobody may be reading.
                print(lead, launcher.as_uri() if _prints_to_file() else link, flush=True)

        prefix = f"/{secrets.token_urlsafe(16)}"
        gate = Gate(_site(work, prefix), listener.getsockname()[1], prefix, announce)
        print("Ctrl-C ends it. Save your work on the page first.", flush=True)
        if browser:  # Other users can read a program's arguments, so it gets a file, not the link.
            Thread(target=webbrowser.open, args=[launcher.as_uri()], daemon=True).start()
        config = uvicorn.Config(
            gate,
            log_level="error",
            proxy_headers=False,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=2,
        )
        with closing(work):
            uvicorn.Server(config).run([listener])


def _site(work: Work, prefix: str) -> FastAPI:
    @ui.page("/")
    def index() -> None:
        Page(work, _STEPS)

    site = FastAPI(openapi_url=None, telemetry={"auto_configure": False})
    ui.run_with(
        site,
        mount_path=prefix,
        title="priorid",
        favicon=_ICON,
        language="en-US",
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=30,
        message_history_length=50,
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )
    return site


def _listening(port: int) -> socket.socket:
    if port and not 1024 <= port <= 65535:
        raise SettingError(f"--port is {port}; expected 1024 to 65535, or 0 for any free port.")
    listener = socket.socket()
    # Windows would let another program take over the port. Others would hold it after the end.
    option = getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR)
    listener.setsockopt(socket.SOL_SOCKET, option, 1)
    try:
        listener.bind((LOOPBACK, port))
        listener.listen()
    except OSError as error:
        listener.close()
        raise SettingError(
            f"Cannot listen on port {port} ({error.strerror}). Leave out --port for a free one."
        ) from None
    return listener


def _prints_to_file() -> bool:
    """Other users may be able to read a file, unlike a terminal or a pipe."""
    return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
