"""The local server: it shows one page to the person who started it, and to nobody else.

The page lives under a random token, as in `http://127.0.0.1:PORT/TOKEN/`, so it uses relative
addresses. A cookie would not do, since browsers send cookies to every port of a host.
"""

import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, request, send_from_directory
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from datakit.browser.settings import ServerSettings
from datakit.errors import DatakitError, InputError
from datakit.runtime.settings import describe_invalid

_LOOPBACK = "127.0.0.1"
_NAMES = (_LOOPBACK, "localhost")
_STATIC = Path(__file__).with_name("static")
_THEME = Path(__file__).parents[1] / "auditing" / "report" / "templates" / "theme.css"
_MAX_REQUEST_BYTES = 16 << 20
# Windows takes these from its registry, where scripts are often plain text.
_TYPES = {".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "media-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # People's pictures stay out of the browser's cache on disk.
    "Cache-Control": "no-store",
}


def serve(
    routes: Blueprint, page: str, settings: ServerSettings, *, announce: Callable[[str], None]
) -> None:
    """Serve a page until Ctrl+C. `announce` is given its address once it answers."""
    with serving(routes, page, port=settings.port) as address, suppress(KeyboardInterrupt):
        announce(address)
        if settings.browser:
            webbrowser.open(address)
        # With a timeout, or Windows would not deliver Ctrl+C.
        while not threading.Event().wait(1):
            pass


@contextmanager
def serving(routes: Blueprint, page: str, *, port: int = 0) -> Iterator[str]:
    """Serve `static/PAGE` and its routes during the block, and yield its address.

    Each request has a thread of its own. A failure is answered as `{"error": TEXT}`.
    """
    token = secrets.token_urlsafe(24)
    with _listen(port) as listener:
        port = listener.getsockname()[1]
        app = _application(routes, page, token, port)
        server = make_server(
            _LOOPBACK, port, app, threaded=True, request_handler=_Handler, fd=listener.fileno()
        )
        thread = threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True)
        thread.start()
        try:
            yield f"http://{_LOOPBACK}:{port}/{token}/"
        finally:
            server.shutdown()
            thread.join()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}.",
            remedy="Choose another with --port, or leave it out to take a free one.",
        ) from error


class _Handler(WSGIRequestHandler):
    # Otherwise a small answer waits 40 ms behind its headers.
    disable_nagle_algorithm = True

    def log(self, type: str, message: str, *args: Any) -> None:
        """Log no requests, since each one holds the token."""


def _application(routes: Blueprint, page: str, token: str, port: int) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.register_blueprint(routes, url_prefix=f"/{token}")

    @app.get(f"/{token}/", defaults={"name": page})
    def index(name: str) -> Response:
        return send_from_directory(_STATIC, name)

    @app.get(f"/{token}/static/<name>")
    def static_file(name: str) -> Response:
        return send_from_directory(_STATIC, name, mimetype=_TYPES.get(Path(name).suffix))

    @app.get(f"/{token}/theme.css")
    def theme() -> Response:
        return send_from_directory(_THEME.parent, _THEME.name, mimetype=_TYPES[_THEME.suffix])

    @app.before_request
    def admit() -> None:
        # Another site can point its own name at this machine, but not change the Host it sends.
        if request.host not in {f"{name}:{port}".removesuffix(":80") for name in _NAMES}:
            abort(403, "This server answers only at the address that it printed.")
        if request.headers.get("Origin", f"http://{request.host}") != f"http://{request.host}":
            abort(403, "This server answers only its own page.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that the command printed. It changes at each start.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    for kind in (HTTPException, DatakitError, ValidationError, OSError):
        app.register_error_handler(kind, _failure)
    return app


def _failure(error: Exception) -> tuple[dict[str, str], int]:
    if isinstance(error, HTTPException):
        return {"error": error.description or error.name}, error.code or 500
    if isinstance(error, ValidationError):
        return {"error": describe_invalid(error)}, 400
    return {"error": str(error)}, 400 if isinstance(error, DatakitError) else 500
