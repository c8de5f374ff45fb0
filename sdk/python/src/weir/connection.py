"""Which server to talk to, and as whom."""

import os
from pathlib import Path

import msgspec

from .errors import WeirError


class Connection(msgspec.Struct):
    url: str
    api_key: str
    nats_url: str | None = None


def variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def find(url: str | None, api_key: str | None) -> Connection:
    """The arguments, else the environment, else the server that runs on this machine."""
    url, api_key = url or variable("WEIR_URL"), api_key or variable("WEIR_API_KEY")
    if url:
        # The local server's key is never sent to an address that it did not come with.
        if not api_key:
            raise WeirError(f"{url} needs a key: pass `api_key`, or set WEIR_API_KEY")
        return Connection(url, api_key)

    from platformdirs import user_data_dir

    file = Path(variable("WEIR_DATA") or user_data_dir("weir", appauthor=False), "connection.json")
    try:
        local = msgspec.json.decode(file.read_bytes(), type=Connection)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        remedy = "Start `weir serve`, or set WEIR_URL and WEIR_API_KEY"
        raise WeirError(f"cannot find a server by {file}: {error}. {remedy}") from error
    return Connection(local.url, api_key or local.api_key, local.nats_url)
