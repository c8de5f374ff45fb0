"""HTTP with retries, pages and event streams."""

import itertools
import math
import random
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from .errors import UnavailableError, UnreachableError, WeirError, refusal
from .models import Event

Query = Mapping[str, str | int | None]

NO_BODY = msgspec.UNSET
_PASSING_STATUSES = (429, 502, 503, 504)
# The server says something every 15 seconds.
_STREAM_SILENCE_SECONDS = 45


def path(template: str, *segments: str) -> str:
    """Puts each segment where the template has `{}`, so that it stays that one segment."""
    for segment in segments:
        if segment in ("", ".", ".."):
            raise ValueError(f"{segment!r} cannot be an id or a name")
    return template.format(*(quote(segment, safe="") for segment in segments))


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _with_query(target: str, query: Query | None) -> str:
    text = urlencode(given(**query)) if query else ""
    return f"{target}{'&' if '?' in target else '?'}{text}" if text else target


def _pauses() -> Iterator[float]:
    for attempt in itertools.count():
        yield min(0.05 * 2 ** min(attempt, 6), 2) * random.uniform(0.5, 1)


class Transport:
    def __init__(self, url: str, api_key: str, tenant: str | None, timeout: float, retry_for: float) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise WeirError(f"the server's URL must start with http:// or https://, not {url!r}")
        self.url, self.api_key = url, api_key
        self._timeout, self._retry_for = timeout, retry_for
        self._headers = {"Content-Type": "application/json", **given(**{"X-Tenant-Id": tenant})}
        self._prefix = (urllib3.util.parse_url(url).path or "").rstrip("/")
        self._pool = urllib3.connection_from_url(url, maxsize=32, retries=False)

    def close(self) -> None:
        self._pool.close()

    def send(
        self,
        method: str,
        target: str,
        body: Any = NO_BODY,
        *,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
        wait: float = 0,
        stream: bool = False,
    ) -> BaseHTTPResponse:
        """A 2xx answer. `wait` is how long the server may hold the request. Bytes are sent as they are."""
        if not target.startswith("/"):
            raise ValueError(f"a path starts with /, and {target!r} does not")
        target = _with_query(target, {**(query or {}), "wait": f"{math.ceil(wait * 1000)}ms"} if wait else query)
        content = None if body is NO_BODY else body if isinstance(body, bytes) else msgspec.json.encode(body)
        sent = {**self._headers, **(headers or {})}
        if method == "POST":
            # One key for all the attempts, so the write happens once.
            sent["Idempotency-Key"] = quote(idempotency_key) if idempotency_key else secrets.token_hex(16)
        timeout = _STREAM_SILENCE_SECONDS if stream else self._timeout + wait
        deadline, pauses = math.inf, _pauses()
        while True:
            sent["Authorization"] = f"Bearer {self.api_key}"
            failure: WeirError
            asked = ""
            try:
                response = self._pool.urlopen(
                    method,
                    self._prefix + target,
                    content,
                    sent,
                    redirect=False,
                    timeout=timeout,
                    preload_content=not stream,
                )
                if response.status < 300:
                    return response
                failure, asked = refusal(response.status, response.data), response.headers.get("Retry-After", "")
                if response.status not in _PASSING_STATUSES:
                    raise failure
            except HTTPError as error:
                failure = UnreachableError(f"{method} {self.url.rstrip('/')}{target} got no answer: {error}")
                failure.__cause__ = error
            deadline = min(deadline, time.monotonic() + self._retry_for)
            pause = next(pauses) + (int(asked) if asked.isdecimal() else 0)
            if time.monotonic() + pause > deadline:
                raise failure
            time.sleep(pause)

    def pages(self, target: str, query: Query | None) -> Iterator[bytes]:
        target = _with_query(target, query)
        while True:
            response = self.send("GET", target)
            yield response.data
            following = re.search(r'<([^>]*)>; rel="next"', response.headers.get("Link", ""))
            if not following:
                return
            target = following[1]

    def events(self, target: str, event_type: str | None, after: str | None) -> Iterator[Event]:
        has_connected, pauses = False, _pauses()
        while True:
            try:
                query = {"type": event_type, "after": after}
                response = self.send("GET", target, query=query, headers={"Accept": "text/event-stream"}, stream=True)
            except (UnreachableError, UnavailableError):
                if not has_connected:
                    raise
            else:
                # The header turns `latest` into a position, should the stream break before its first event.
                has_connected, after = True, response.headers.get("Events-After", after)
                try:
                    for line in response:
                        if line.startswith(b"data:") and line.endswith(b"\n"):
                            event = msgspec.json.decode(line[5:], type=Event)
                            after, pauses = event.id, _pauses()
                            yield event
                except HTTPError:
                    pass
                finally:
                    response.close()
            time.sleep(next(pauses))
