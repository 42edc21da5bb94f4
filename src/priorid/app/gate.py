"""Lets in the one browser that has opened the app's link, and only from the app's own page.

Any user of the machine can reach a loopback port, and any site can make a browser do so. So a link
that works once is exchanged for a cookie. Browsers send a cookie to every port of its host, so this
one is tied to a secret path, which a server on another port cannot know.
"""

import secrets
from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
_REFUSAL = (
    "priorid answers only to the browser that it opened, and each of its links works once. "
    "The terminal in which it runs has a fresh link."
)


def forwarding_page(url: str) -> str:
    """A page that goes on to ``url`` at once."""
    return (
        f'<!doctype html><title>priorid</title><meta http-equiv="refresh" content="0;url={url}">'
        f'<link rel="icon" href="data:,"><a href="{url}">Open priorid</a>'
    )


class Gate:
    """ASGI middleware around all of ``app``, which must be mounted at ``prefix``.

    ``announce`` is given each link that will let a browser in: one now, and one after each use.
    """

    def __init__(
        self, app: ASGIApp, port: int, prefix: str, announce: Callable[[str], None]
    ) -> None:
        self._app, self._prefix, self._announce = app, prefix, announce
        self._host = f"{LOOPBACK}:{port}"
        self._cookie = f"priorid={secrets.token_urlsafe(32)}"
        # Vue compiles its templates in the page. Nothing may be loaded from, or sent to, elsewhere.
        policy = (
            "default-src 'self' data: blob:; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
            f"style-src 'self' 'unsafe-inline'; connect-src 'self' ws://{self._host}; "
            "object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        )
        self._headers = {
            "Content-Security-Policy": policy,
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
        self._renew()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(self._headers)
                if "immutable" not in headers.get("Cache-Control", ""):  # All but the libraries.
                    headers["Cache-Control"] = "no-store"
            await send(message)

        if scope["type"] == "lifespan" or self._admits(scope):
            await self._app(scope, receive, hardened)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            response = self._welcome(scope) or PlainTextResponse(_REFUSAL, 403)
            await response(scope, receive, hardened)

    def _admits(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        cookies = (each.strip() for line in headers.getlist("cookie") for each in line.split(";"))
        # Browsers name the origin of a websocket, and of any request that may change something.
        origins = [[f"http://{self._host}"], *[[]] * (scope.get("method") == "GET")]
        return (
            headers.getlist("host") == [self._host]
            and headers.getlist("origin") in origins
            and headers.get("sec-fetch-site", "none") in ("none", "same-origin")
            and _same(scope["path"][: len(self._prefix) + 1], f"{self._prefix}/")
            and any(_same(cookie, self._cookie) for cookie in cookies)
        )

    def _welcome(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if not (
            (scope["method"], scope["path"]) == ("GET", "/")
            and headers.getlist("host") == [self._host]
            and "sec-purpose" not in headers  # A browser's prefetch would use the link up.
            and _same(QueryParams(scope["query_string"]).get("token", ""), self._token)
        ):
            return None
        self._renew()
        # After an HTTP redirect from the launch file, a strict cookie would not be sent.
        cookie = f"{self._cookie}; Path={self._prefix}/; HttpOnly; SameSite=Strict"
        return HTMLResponse(forwarding_page(f"{self._prefix}/"), headers={"Set-Cookie": cookie})

    def _renew(self) -> None:
        self._token = secrets.token_urlsafe(32)
        self._announce(f"http://{self._host}/?token={self._token}")


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
