"""HTTP with retries, pages and event streams."""

import itertools
import math
import random
import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from .errors import PROXY_CODE, RefusedError, UnavailableError, UnreachableError, WeirError, refusal
from .models import Event

Query = Mapping[str, str | int | None]
Traceparent = str | Callable[[], str | None] | None

NO_BODY = msgspec.UNSET
# weir keeps no receipt of a chat message or of keystrokes, so a repeat would reach the agent again.
_UNREPEATABLE = re.compile(r"/v1/agents/[^/]+/(message|sandbox/terminal)($|\?)")
_CHAT = re.compile(r"/v1/agents/[^/]+/message($|\?)")
_CHAT_SECONDS = 130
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


def _header_value(text: str) -> str:
    """Its UTF-8 bytes, as curl would send them, with an escape only for what a header cannot hold."""
    return re.sub(r"[\x00-\x1f\x7f]|^ | \Z", lambda found: quote(found[0]), text).encode().decode("latin-1")


def _may_pass(failure: WeirError, is_repeatable: bool) -> bool:
    if not isinstance(failure, RefusedError):
        return is_repeatable
    # weir's own 502 or 504 is its last word on a call that it made.
    is_outage = failure.status == 503 or (failure.status in (502, 504) and failure.code == PROXY_CODE)
    return failure.status == 429 or (is_outage and is_repeatable)


def _pauses() -> Iterator[float]:
    for attempt in itertools.count():
        yield min(0.05 * 2 ** min(attempt, 6), 2) * random.uniform(0.5, 1)


class Transport:
    def __init__(
        self, url: str, api_key: str, tenant: str | None, timeout: float, retry_for: float, traceparent: Traceparent
    ) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise WeirError(f"the server's URL must start with http:// or https://, not {url!r}")
        self.url, self.api_key = url, api_key
        self._timeout, self._retry_for, self._traceparent = timeout, retry_for, traceparent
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
        wait: float | None = None,
        stream: bool = False,
    ) -> BaseHTTPResponse:
        """A 2xx answer. `wait` is how long the server may hold the request. Bytes are sent as they are."""
        if not target.startswith("/"):
            raise ValueError(f"a path starts with /, and {target!r} does not")
        if wait is not None:
            query = {**(query or {}), "wait": f"{math.ceil(wait * 1000)}ms"}
        target = _with_query(target, query)
        content = None if body is NO_BODY else body if isinstance(body, bytes) else msgspec.json.encode(body)
        sent = {**self._headers, **(headers or {})}
        if method == "POST":
            # One key for all the attempts, so the write happens once.
            sent["Idempotency-Key"] = _header_value(idempotency_key) if idempotency_key else secrets.token_hex(16)
        if traceparent := self._traceparent() if callable(self._traceparent) else self._traceparent:
            sent["traceparent"] = _header_value(traceparent)
        is_chat, is_repeatable = _CHAT.match(target), not _UNREPEATABLE.match(target)
        timeout = _STREAM_SILENCE_SECONDS if stream else self._timeout + (_CHAT_SECONDS if is_chat else wait or 0)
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
            except HTTPError as error:
                failure = UnreachableError(f"{method} {self.url.rstrip('/')}{target} got no answer: {error}")
                failure.__cause__ = error
            deadline = min(deadline, time.monotonic() + self._retry_for)
            pause = next(pauses) + (int(asked) if asked.isdecimal() else 0)
            if not _may_pass(failure, is_repeatable) or time.monotonic() + pause > deadline:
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
