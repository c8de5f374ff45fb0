"""Serves plain functions as tools over NATS."""

import asyncio
import contextlib
import functools
import inspect
import logging
import signal
import typing
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

import msgspec
import nats
from nats.aio.client import Client
from nats.aio.msg import Msg

from .client import WeirClient
from .connection import variable
from .errors import WeirError
from .models import JsonObject
from .transport import given

Function = TypeVar("Function", bound=Callable[..., Any])

_log = logging.getLogger("weir.tools")


class Call(msgspec.Struct):
    """A parameter of this type is no argument of the tool: it is given the call's own facts."""

    call_id: str
    """The same on every attempt."""
    attempt: int
    run_id: str
    agent_id: str
    tenant_id: str | None
    traceparent: str | None = None
    """The call's span, if weir exports traces."""


class _Request(Call, kw_only=True):
    args: msgspec.Raw


class Settings(TypedDict, total=False):
    """Fields of the tool's document, for `Tools.tool`."""

    name: str
    description: str
    effect: Literal["read", "write"]
    capability: str
    idempotent: bool
    tenants: Sequence[str]


class ToolError(Exception):
    """Fails the step. With status 429 the call is made again; any other exception is an unknown outcome."""

    def __init__(self, message: str, status: int = 400, *, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


def _schema(described: Any) -> JsonObject:
    """With the type itself at the top, where models look for it, and not behind a `$ref`."""
    (schema,), definitions = msgspec.json.schema_components([described])
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    references = msgspec.json.encode([schema, definitions])
    used = {name: each for name, each in definitions.items() if f'"#/$defs/{name}"'.encode() in references}
    return {**schema, "$defs": used} if used else schema


class _Tool:
    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        self.function, self.name = function, settings.get("name") or function.__name__
        hints = typing.get_type_hints(function, include_extras=True)
        self.call_parameters = [name for name, hint in hints.items() if hint is Call and name != "return"]
        fields: list[tuple[str, Any, Any]] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) or name not in hints:
                raise TypeError(f"`{name}` of the tool `{self.name}` needs a type, and to be passable by name")
            if name not in self.call_parameters:
                default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
                fields.append((name, hints[name], default))
        arguments = msgspec.defstruct(self.name, fields, kw_only=True, forbid_unknown_fields=True)
        self.decoder: msgspec.json.Decoder[msgspec.Struct] = msgspec.json.Decoder(arguments)
        self.document = given(
            name=self.name,
            description=inspect.getdoc(function),
            transport={"kind": "nats"},
            input_schema=_schema(arguments),
            output_schema=_schema(hints["return"]) if "return" in hints else None,
        )
        self.document |= settings

    async def call(self, message: Msg, threads: Executor) -> bytes:
        try:
            request = msgspec.json.decode(message.data, type=_Request)
            request.traceparent = (message.headers or {}).get("traceparent")
            arguments = msgspec.structs.asdict(self.decoder.decode(request.args))
        except msgspec.DecodeError as error:
            raise ToolError(f"invalid arguments: {error}") from error
        bound = functools.partial(self.function, **arguments, **dict.fromkeys(self.call_parameters, request))
        if inspect.iscoroutinefunction(self.function):
            return msgspec.json.encode(await bound())
        return msgspec.json.encode(await asyncio.get_running_loop().run_in_executor(threads, bound))

    async def answer(self, broker: Client, message: Msg, threads: Executor) -> None:
        try:
            output = await self.call(message, threads)
            if len(output) > broker.max_payload:
                raise ToolError(f"the output is over the broker's limit of {broker.max_payload} bytes", 413)
        except ToolError as error:
            failure = error
        except Exception as error:  # noqa: BLE001
            _log.exception("the tool `%s` raised", self.name)
            failure = ToolError(f"{type(error).__name__}: {error}", 500)
        else:
            return await broker.publish(message.reply, output)
        # A header is one line.
        line = " ".join(str(failure)[:1000].split()).encode(errors="replace").decode()
        headers = {"Nats-Service-Error": line, "Nats-Service-Error-Code": str(failure.status)}
        if failure.retry_after is not None:
            headers["Retry-After"] = str(failure.retry_after)
        await broker.publish(message.reply, headers=headers)


class Tools:
    """A set of tools. `client` registers them, so it needs an admin key.

    `nats_url` reaches the broker's public account, and may be several with commas between. By default it is
    WEIR_NATS_PUBLIC, else the local server's.
    Up to `threads` functions that are not async run at once.
    """

    def __init__(self, client: WeirClient | None = None, *, nats_url: str | None = None, threads: int = 32) -> None:
        self._client, self._nats_url, self._threads = client, nats_url, threads
        self._tools: dict[str, _Tool] = {}

    @overload
    def tool(self, function: Function, /) -> Function: ...

    @overload
    def tool(self, /, **settings: Unpack[Settings]) -> Callable[[Function], Function]: ...

    def tool(self, function: Callable[..., Any] | None = None, /, **settings: Unpack[Settings]) -> Any:
        """Adds a function, which stays callable. Its docstring and its types describe it. By default it is a write."""

        def add(function: Function) -> Function:
            added = _Tool(function, settings)
            if self._tools.setdefault(added.name, added) is not added:
                raise ValueError(f"there is already a tool `{added.name}`")
            return function

        return add(function) if function else add

    def serve(self) -> None:
        """Serves until SIGINT or SIGTERM, and then finishes the calls that it has."""

        async def until_signalled() -> None:
            stop = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            async with self.serving():
                await stop.wait()

        asyncio.run(until_signalled())

    @contextlib.asynccontextmanager
    async def serving(self) -> typing.AsyncIterator[None]:
        """Registers the tools, and serves them for as long as the block lasts."""
        client = self._client or WeirClient()
        nats_url = self._nats_url or variable("WEIR_NATS_PUBLIC") or client.nats_url
        if not nats_url:
            raise WeirError("tools need the broker's address: pass `nats_url`, or set WEIR_NATS_PUBLIC")
        broker = await nats.connect(
            [url.strip() for url in nats_url.split(",")], max_reconnect_attempts=1, reconnect_time_wait=1
        )
        # A wrong address has failed by now. A broker that goes away later is waited for.
        broker.options["max_reconnect_attempts"] = -1
        answering: set[asyncio.Task[None]] = set()
        threads = ThreadPoolExecutor(self._threads)

        async def take(tool: _Tool, message: Msg) -> None:
            task = asyncio.create_task(tool.answer(broker, message, threads))
            answering.add(task)
            task.add_done_callback(answering.discard)

        try:
            namespace = await asyncio.to_thread(self._register, client)
            subscriptions = [
                await broker.subscribe(f"weir.{namespace}.tools.{name}", name, functools.partial(take, tool))
                for name, tool in self._tools.items()
            ]
            await broker.flush()
            try:
                yield
            finally:
                if broker.is_connected:
                    await asyncio.gather(*(each.drain() for each in subscriptions))  # type: ignore[no-untyped-call]
                await asyncio.gather(*answering, return_exceptions=True)
        finally:
            threads.shutdown(wait=False)
            await broker.close()

    def _register(self, client: WeirClient) -> str:
        """Returns the server's namespace, which is the end of any event's source."""
        if not self._tools:
            raise WeirError("there is nothing to serve: add a function with `@tools.tool`")
        own_tenant = client.request("GET", "/v1/whoami")["tenant_id"]
        for known in client.items("/v1/tools"):
            is_over_nats = known.get("transport", {}).get("kind", "").lower() == "nats"
            if is_over_nats and known["name"] in self._tools and known["tenant_id"] != own_tenant:
                raise WeirError(
                    f"tenant `{known['tenant_id']}` also serves `{known['name']}` over NATS, and each would get the "
                    "other's calls: choose another name, or have one tool serve both, with `tenants`"
                )
        for tool in self._tools.values():
            client.register_tool(tool.document)
        return str(client.request("GET", "/v1/events?limit=1")[0]["source"]).removeprefix("/weir/")
