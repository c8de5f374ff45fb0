"""For a program that weir launches as an agent."""

import os
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from msgspec.json import decode, encode

from .client import WeirClient
from .errors import WeirError
from .transport import given, path


class Launched:
    """This process's own agent. `client` calls weir as that agent."""

    def __init__(self) -> None:
        try:
            self.id, url, credential, input_file, self._output_file = (
                os.environ[name] for name in ("AGENT_ID", "WEIR_URL", "WEIR_TOKEN", "WEIR_INPUT", "WEIR_OUTPUT")
            )
        except KeyError as name:
            raise WeirError(f"{name} is not set: this program must be launched by weir, from a template") from None
        self.input: Any = decode(Path(input_file).read_bytes())
        self.client = WeirClient(url, credential, traceparent=os.environ.get("TRACEPARENT"))
        self._tokens: dict[str, tuple[str, float]] = {}

    def token(self, audience: str | None = None, *, scope: str | None = None, expires_in: int | None = None) -> str:
        """A JWT for another service. Ask at each use: it is kept, and renewed once half of its life is over."""
        wanted = urlencode(given(audience=audience, scope=scope, expires_in=expires_in))
        # The wall clock, since that is what a token expires by.
        (token, renew_at), now = self._tokens.get(wanted, ("", 0)), time.time()
        if now >= renew_at:
            exchange = {
                "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
                "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
                "subject_token": self.client.transport.api_key,
            }
            form = f"{urlencode(exchange)}&{wanted}".encode()
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            issued = decode(self.client.transport.send("POST", "/oauth/token", form, headers=headers).data)
            token = issued["access_token"]
            self._tokens[wanted] = token, now + issued["expires_in"] / 2
        return token

    def renew_credential(self) -> None:
        """Moves `client` to a new credential. The one in WEIR_TOKEN ends at the next call."""
        self.client.transport.api_key = self.client.request("POST", path("/v1/agents/{}/credential", self.id))["token"]

    def emit(self, type: str, payload: Any = None) -> None:
        """Adds an `agent.custom` event."""
        self.client.request("POST", path("/v1/agents/{}/events", self.id), {"type": type, "payload": payload})

    def output(self, value: Any) -> None:
        """Sets what the run completes with, when this process exits with 0."""
        Path(self._output_file).write_bytes(encode(value))
