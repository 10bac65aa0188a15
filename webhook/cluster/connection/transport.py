"""HTTP to the API server: a timeout on every call, and every failure a ClusterError."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import msgspec
import urllib3

from podspread.webhook.cluster.errors import ApiError, ClusterError, StreamCut
from podspread.webhook.cluster.objects import ListMetadata

if TYPE_CHECKING:
    from podspread.webhook.cluster.connection.credentials import Credentials

JSON = "application/json"
_CONNECT_TIMEOUT = 5.0
_LONGEST_RETRY_AFTER = 300  # The API server asks for about 30 s at most. A proxy may ask for days.
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


class Request(msgspec.Struct, frozen=True):
    method: str
    path: str
    query: Mapping[str, str | int] = {}  # Empty values are left out.
    body: bytes | None = None
    content_type: str = JSON
    accept: str = JSON

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


class Reply(msgspec.Struct, frozen=True):
    body: bytes
    warnings: tuple[str, ...]


class _Cause(msgspec.Struct):
    reason: str = ""


class _Details(msgspec.Struct, frozen=True, rename="camel"):
    retry_after_seconds: int = 0
    causes: tuple[_Cause, ...] = ()


class _Status(msgspec.Struct):
    code: int = 500
    reason: str = ""
    message: str = ""
    details: _Details = _Details()
    metadata: ListMetadata = ListMetadata()


class Stream:
    """A response that is read line by line, as it arrives."""

    def __init__(self, response: urllib3.BaseHTTPResponse, *, route: str) -> None:
        self._response = response
        self._route = route

    def lines(self) -> Iterator[bytes]:
        rest = b""
        try:
            with _reaching(self._route):
                try:
                    for piece in self._response.stream():
                        *lines, rest = (rest + piece).split(b"\n")
                        yield from filter(None, lines)
                except urllib3.exceptions.ProtocolError as error:
                    raise StreamCut(f"the connection to {self._route} broke: {_root_cause(error)}") from error
        finally:
            self._response.close()
            self._response.release_conn()

    def interrupt(self) -> None:
        """End `lines` from another thread."""
        with suppress(OSError, ValueError, RuntimeError):
            self._response.shutdown()


class Transport:
    """Sends each request once. The caller may try again, though not before Retry-After has passed."""

    def __init__(self, credentials: "Credentials") -> None:
        self._credentials = credentials
        self._lock = threading.Lock()
        self._refused: dict[str, tuple[float, ApiError]] = {}  # Each with when it may be sent again.

    @property
    def address(self) -> str:
        """The API server's host and port, without any user or password."""
        return urllib3.util.parse_url(self._credentials.host).netloc or ""

    def send(self, request: Request, *, timeout: float) -> Reply:
        response = self._open(request, timeout)
        return Reply(self._read(response), _warnings(response))

    def stream(self, request: Request, *, timeout: float) -> Stream:
        """`timeout` is the longest silence."""
        return Stream(self._open(request, timeout), route=self._credentials.route)

    def _open(self, request: Request, timeout: float) -> urllib3.BaseHTTPResponse:
        if (refused := self._refused.get(str(request))) and (wait := refused[0] - time.monotonic()) > 0:
            raise replace(refused[1], retry_after=wait)
        response = self._attempt(request, timeout)
        if response.status == 401:  # Nothing was done, so even a write is safe to repeat.
            self._read(response)
            self._credentials.reload()
            response = self._attempt(request, timeout)
        if response.status >= 300:
            error = refusal(request, self._read(response), response)
            if error.retry_after:
                self._remember(replace(error))  # A copy, as raising gives an exception a traceback.
            raise error
        return response

    def _remember(self, error: ApiError) -> None:
        now = time.monotonic()
        with self._lock:
            self._refused = {key: entry for key, entry in self._refused.items() if entry[0] > now}
            self._refused[error.request] = now + error.retry_after, error

    def _attempt(self, request: Request, timeout: float) -> urllib3.BaseHTTPResponse:
        credentials = self._credentials
        query = urlencode({key: value for key, value in request.query.items() if value})
        headers = urllib3.HTTPHeaderDict(credentials.headers())
        headers.update(
            {"Accept": request.accept, "Content-Type": request.content_type, "User-Agent": "podspread"}
        )
        if "limit" in request.query:  # A page of a list costs less to inflate than to receive whole.
            headers["Accept-Encoding"] = "gzip"
        with _reaching(credentials.route):
            try:
                return credentials.pool.urlopen(
                    request.method,
                    credentials.host + request.path + (query and f"?{query}"),
                    body=request.body,
                    headers=headers,
                    timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_TIMEOUT), read=timeout),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
            except urllib3.exceptions.SSLError:
                credentials.reload()  # The cluster's CA may have been rotated.
                raise

    def _read(self, response: urllib3.BaseHTTPResponse) -> bytes:
        with _reaching(self._credentials.route):
            return response.read()


def refusal(request: Request, body: bytes, response: urllib3.BaseHTTPResponse | None = None) -> ApiError:
    """The error that a Status describes: the body of `response`, or else an event of a watch.

    A proxy in between may answer with any text instead.
    """
    try:
        said = msgspec.json.decode(body, type=_Status)
    except ValueError:
        said = _Status(message=" ".join(body[:200].decode(errors="replace").split()))
    wait = max(said.details.retry_after_seconds, _retry_after(response) if response else 0)
    return ApiError(
        str(request),
        status=response.status if response else said.code,
        reason=said.reason,
        message=said.message,
        causes=tuple(cause.reason for cause in said.details.causes),
        warnings=_warnings(response) if response else (),
        continue_token=said.metadata.token,
        retry_after=min(wait, _LONGEST_RETRY_AFTER),
    )


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return urllib3.Retry().get_retry_after(response) or 0
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def _warnings(response: urllib3.BaseHTTPResponse) -> tuple[str, ...]:
    quoted = _WARNING.findall(response.headers.get("Warning", ""))
    return tuple(re.sub(r"\\(.)", r"\1", text) for text in quoted)


@contextmanager
def _reaching(route: str) -> Iterator[None]:
    try:
        yield
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise ClusterError(f"cannot reach the API server at {route}: {_root_cause(error)}") from error


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__:
        error = cause
    return str(error) or type(error).__name__
