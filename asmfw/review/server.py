"""Serves a review's page to this computer alone.

Every request needs the token, so no other user of the computer and no web site can read a scan.
It travels in a header and not in a cookie, which the browser would send to every local port.
"""

import asyncio
import json
import logging
import secrets
import socket
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
from isal import igzip
from pydantic import ValidationError
from tornado import httpserver, netutil, web

from asmfw.errors import AsmfwError, InputError
from asmfw.parallel.failures import reason_for
from asmfw.review.answers import Answers, Outdated
from asmfw.review.session import Review

_LOOPBACK = "127.0.0.1"
_HOSTS = (_LOOPBACK, "localhost", "[::1]")
_READS = ("state", "worklist", "case", "progress", "slice")
_WRITES = ("edit", "decide", "note", "learn", "stop")
_SCRIPTS = ("server.js", "plane.js", "viewer.js", "tools.js", "worklist.js", "page.js")
_MAX_BODY_BYTES = 4 * 2**20


class Server:
    """Making one takes the port. `serve` then answers until `stop` is called."""

    def __init__(self, review: Review, port: int = 0, learning: Mapping[str, Any] = {}) -> None:
        try:
            self._sockets = netutil.bind_sockets(port, _LOOPBACK, socket.AF_INET)
        except OSError as error:
            raise InputError(
                f"port {port} cannot be used ({error.strerror}). Choose another."
            ) from None
        self.token, self.port = secrets.token_urlsafe(24), self._sockets[0].getsockname()[1]
        self.address = f"http://{_LOOPBACK}:{self.port}/?token={self.token}"
        self.answers, self.threads = Answers(review, learning), ThreadPoolExecutor(8)
        self._loop, self._stopped = asyncio.new_event_loop(), asyncio.Event()

    def serve(self) -> None:
        self.answers.prepare()
        serving = self._loop.create_task(self._serve())
        try:
            self._loop.run_until_complete(serving)
        finally:
            self._stopped.set()
            self.answers.stop()
            if not serving.done():
                self._loop.run_until_complete(serving)
            self.threads.shutdown(cancel_futures=True)
            self._loop.close()

    def stop(self) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self._stopped.set)

    async def _serve(self) -> None:
        own = {"server": self}
        application = web.Application(
            [("/", _Page, own), (r"/api/(\w+)", _Question, own)],
            default_handler_class=_Guarded,
            default_handler_args=own,
            log_function=lambda handler: None,  # An address holds the token.
        )
        server = httpserver.HTTPServer(application, max_body_size=_MAX_BODY_BYTES)
        server.add_sockets(self._sockets)
        await self._stopped.wait()
        server.stop()
        await server.close_all_connections()


class _Guarded(web.RequestHandler):
    def initialize(self, server: Server) -> None:
        self.server = server

    def set_default_headers(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("Referrer-Policy", "no-referrer")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cross-Origin-Resource-Policy", "same-origin")
        self.clear_header("Server")

    def given_token(self) -> str:
        return self.request.headers.get("Authorization", "").removeprefix("Bearer ")

    def prepare(self) -> None:
        # Any port will do, as a tunnel may end on another.
        host, origin = self.request.headers.get("Host"), self.request.headers.get("Origin")
        is_local = host and self.request.host_name in _HOSTS and origin in (None, f"http://{host}")
        if not is_local:
            self.refuse(403, "This page answers only to localhost.")
        elif not secrets.compare_digest(self.given_token().encode(), self.server.token.encode()):
            self.refuse(403, "Open the address that `asmfw review` printed, with its token.")
        elif type(self) is _Guarded:
            self.refuse(404, "There is no such page.")

    def refuse(self, status: int, reason: str) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(reason.encode(errors="replace"))

    def log_exception(self, kind: Any, error: Any, traceback: Any) -> None:
        if not isinstance(error, web.HTTPError):
            logging.getLogger("asmfw").error("A request failed.", exc_info=(kind, error, traceback))


class _Page(_Guarded):
    def given_token(self) -> str:
        return self.get_query_argument("token", "")

    def get(self) -> None:
        nonce, static = secrets.token_urlsafe(16), files(__package__) / "static"
        self.set_header(
            "Content-Security-Policy",
            f"default-src 'none'; connect-src 'self'; img-src data:; script-src 'nonce-{nonce}'; "
            f"style-src 'nonce-{nonce}'; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'",
        )
        page, style, *scripts = (
            (static / it).read_text("utf-8") for it in ("page.html", "page.css", *_SCRIPTS)
        )
        page = page.replace("<!-- style -->", f'<style nonce="{nonce}">{style}</style>')
        script = "\n".join(scripts)
        self.finish(page.replace("<!-- script -->", f'<script nonce="{nonce}">{script}</script>'))


class _Question(_Guarded):
    async def get(self, name: str) -> None:
        given = {
            it: self.get_query_argument(it, strip=False) for it in self.request.query_arguments
        }
        await self._answer(name, _READS, given)

    async def post(self, name: str) -> None:
        try:
            given = dict(json.loads(self.request.body))
        except (ValueError, TypeError, RecursionError):
            return self.refuse(400, "The request is not a JSON object.")
        return await self._answer(name, _WRITES, given)

    async def _answer(self, name: str, names: tuple[str, ...], given: dict[str, Any]) -> None:
        if name not in names:
            return self.refuse(404, "There is no such page.")
        work = partial(_encoded, getattr(self.server.answers, name), given)
        try:
            headers, body = await asyncio.wrap_future(self.server.threads.submit(work))
        except ValidationError as error:
            first = error.errors()[0]
            return self.refuse(400, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")
        except (AsmfwError, OSError) as error:
            return self.refuse(409 if isinstance(error, Outdated) else 400, reason_for(error))
        for header in headers.items():
            self.set_header(*header)
        self.finish(body)
        return None


def _encoded(answer: Any, given: dict[str, Any]) -> tuple[dict[str, str], bytes]:
    value = answer(**given)
    if not isinstance(value, np.ndarray):
        return {"Content-Type": "application/json"}, json.dumps(value, allow_nan=False).encode()
    headers = {"Content-Type": "application/octet-stream", "Content-Encoding": "gzip"}
    return headers | {"Voxel-Type": value.dtype.name}, igzip.compress(value.tobytes(), 1)
