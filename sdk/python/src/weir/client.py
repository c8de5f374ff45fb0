"""The calls."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

from msgspec.json import decode

from . import connection
from .models import Agent, Approval, CuratedTemplate, DryRun, Event, JsonObject, Replay, Run, Spawned
from .transport import NO_BODY, Query, Traceparent, Transport, given, path

T = TypeVar("T")
Document = Mapping[str, Any]

# Short enough for proxies to let a request stand.
_POLL_SECONDS = 60


class WeirClient:
    """A connection to one server, which threads may share.

    Without `url` and `api_key` it takes WEIR_URL and WEIR_API_KEY, else the server that runs on this machine.
    `tenant` is where an admin key acts. `timeout` is for one attempt, and `retry_for` is how long after a call's first
    failure it may still be tried again; both are seconds. `traceparent` is a W3C trace context, or a function that gives
    the current one. `agent` is always an agent's id or its key.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        tenant: str | None = None,
        timeout: float = 30,
        retry_for: float = 30,
        traceparent: Traceparent = None,
    ) -> None:
        found = connection.find(url, api_key)
        self.nats_url, self.tenant = found.nats_url, tenant or connection.variable("WEIR_TENANT")
        self.transport = Transport(found.url, found.api_key, self.tenant, timeout, retry_for, traceparent)

    def close(self) -> None:
        self.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(
        self,
        method: str,
        target: str,
        body: Any = NO_BODY,
        *,
        query: Query | None = None,
        idempotency_key: str | None = None,
    ) -> Any:
        """The JSON of any route, with the same retries and errors."""
        answer = self.transport.send(method.upper(), target, body, query=query, idempotency_key=idempotency_key).data
        return decode(answer) if answer else None

    def items(self, target: str, query: Query | None = None) -> Iterator[Any]:
        """Each item of any list, a page at a time."""
        return self._list(list[Any], target, query)

    def _call(self, answer: type[T], method: str, target: str, body: Any = NO_BODY, **options: Any) -> T:
        return decode(self.transport.send(method, target, body, **options).data, type=answer)

    def _list(self, page_type: type[list[T]], target: str, query: Query | None = None) -> Iterator[T]:
        for page in self.transport.pages(target, query):
            yield from decode(page, type=page_type)

    # Templates

    def templates(self) -> list[CuratedTemplate]:
        """The curated agents."""
        return list(self._list(list[CuratedTemplate], "/v1/agent-templates"))

    def install_template(
        self, template_id: str, params: Document | None = None, *, idempotency_key: str | None = None
    ) -> Agent:
        body = given(template_id=template_id, params=params)
        return self._call(Agent, "POST", "/v1/agents/from-template", body, idempotency_key=idempotency_key)

    def register_template(self, template: Document) -> JsonObject:
        """Adds a type that `spawn` takes, or a revision of one."""
        return self._call(JsonObject, "POST", "/v1/templates", template)

    def register_tool(self, tool: Document) -> JsonObject:
        return self._call(JsonObject, "POST", "/v1/tools", tool)

    # Agents

    def create_agent(self, ir: Document, *, idempotency_key: str | None = None) -> Agent:
        return self._call(Agent, "POST", "/v1/agents", ir, idempotency_key=idempotency_key)

    def put_agent(self, key: str, ir: Document) -> Agent:
        """Creates the agent with this key, or edits it."""
        return self._call(Agent, "PUT", path("/v1/agents/{}", key), ir)

    def spawn(
        self,
        agent_type: str,
        *,
        task: str | None = None,
        input: Document | None = None,
        params: Document | None = None,
        tenant_id: str | None = None,
        user_id: str | None = None,
        parent_id: str | None = None,
        version: str | None = None,
        scopes: Sequence[str] | None = None,
        host: str | None = None,
        role: str | None = None,
        idempotency_key: str | None = None,
    ) -> Spawned:
        """Without `tenant_id` or a parent, it is spawned in the client's `tenant`."""
        tenant_id = tenant_id or (None if parent_id else self.tenant)
        body = given(agentType=agent_type, tenantId=tenant_id, userId=user_id, parentId=parent_id, version=version)
        body |= given(task=task, input=input, params=params, scopes=scopes, host=host, role=role)
        return self._call(Spawned, "POST", "/spawn", body, idempotency_key=idempotency_key)

    def get_agent(self, agent: str) -> Agent:
        return self._call(Agent, "GET", path("/v1/agents/{}", agent))

    def agents(self, *, status: str | None = None) -> Iterator[Agent]:
        return self._list(list[Agent], "/v1/agents", {"status": status})

    def pause_agent(self, agent: str) -> Agent:
        return self._call(Agent, "POST", path("/v1/agents/{}/pause", agent))

    def resume_agent(self, agent: str) -> Agent:
        return self._call(Agent, "POST", path("/v1/agents/{}/resume", agent))

    def revoke_agent(self, agent: str) -> None:
        """Ends it and all its descendants, for good."""
        self.transport.send("DELETE", path("/v1/agents/{}", agent))

    def chat(self, agent: str, message: str, *, session_id: str | None = None) -> Any:
        """A launched agent's answer. If that is lost, the message is not sent again."""
        return self.request("POST", path("/v1/agents/{}/message", agent), given(message=message, sessionId=session_id))

    def dry_run(self, ir: Document) -> DryRun:
        return self._call(DryRun, "POST", "/v1/agents/dry-run", ir)

    def dry_run_agent(self, agent: str) -> DryRun:
        return self._call(DryRun, "POST", path("/v1/agents/{}/dry-run", agent))

    def test_run(
        self,
        agent: str,
        prompt: str | None = None,
        *,
        input: Any = None,
        trigger: Document | None = None,
        timeout: float = math.inf,
    ) -> Run:
        """Like `run`, but its writes are only proposed."""
        body = given(prompt=prompt, input=input, trigger=trigger)
        return self._settle("POST", path("/v1/agents/{}/test-run", agent), body, timeout)

    # Runs

    def start_run(self, agent: str, input: Any = None, *, idempotency_key: str | None = None) -> Run:
        return self.run(agent, input, timeout=0, idempotency_key=idempotency_key)

    def run(
        self, agent: str, input: Any = None, *, timeout: float = math.inf, idempotency_key: str | None = None
    ) -> Run:
        """Starts a run, and waits as `wait_for_run` does."""
        return self._settle("POST", path("/v1/agents/{}/runs", agent), given(input=input), timeout, idempotency_key)

    def get_run(self, run_id: str) -> Run:
        return self.wait_for_run(run_id, timeout=0)

    def wait_for_run(self, run_id: str, *, timeout: float = math.inf) -> Run:
        """The run once it has ended or needs a person, or as it is after `timeout` seconds."""
        return self._settle("GET", path("/v1/runs/{}", run_id), NO_BODY, timeout)

    def _settle(self, method: str, target: str, body: Any, timeout: float, idempotency_key: str | None = None) -> Run:
        deadline, wait = time.monotonic() + timeout, max(0, min(timeout, _POLL_SECONDS))
        run = self._call(Run, method, target, body, wait=wait, idempotency_key=idempotency_key)
        while not run.is_settled and (left := deadline - time.monotonic()) > 0:
            run = self._call(Run, "GET", path("/v1/runs/{}", run.id), wait=min(left, _POLL_SECONDS))
        return run

    def runs(self, agent: str | None = None, *, status: str | None = None) -> Iterator[Run]:
        target = "/v1/runs" if agent is None else path("/v1/agents/{}/runs", agent)
        return self._list(list[Run], target, {"status": status})

    def cancel_run(self, run_id: str) -> Run:
        return self._call(Run, "POST", path("/v1/runs/{}/cancel", run_id))

    def signal(self, run_id: str, name: str, body: Any = NO_BODY, *, idempotency_key: str | None = None) -> Run:
        target = path("/v1/runs/{}/signals/{}", run_id, name)
        return self._call(Run, "POST", target, body, idempotency_key=idempotency_key)

    def resolve(
        self,
        run_id: str,
        outcome: Literal["done", "retry", "failed"],
        *,
        step: str | None = None,
        attempt: int | None = None,
        output: Any = None,
    ) -> Run:
        """Says what came of a write whose outcome is unknown. With `attempt`, it is refused if another is in doubt."""
        body = given(outcome=outcome, step=step, attempt=attempt, output=output)
        return self._call(Run, "POST", path("/v1/runs/{}/resolve", run_id), body)

    def replay(self, run_id: str, ir: Document | None = None) -> Replay:
        return self._call(Replay, "POST", path("/v1/runs/{}/replay", run_id), given(ir=ir))

    def fork(self, run_id: str, from_step: str, ir: Document | None = None) -> Run:
        return self._call(Run, "POST", path("/v1/runs/{}/fork", run_id), given(from_step=from_step, ir=ir))

    # Approvals

    def approvals(self, *, status: str | None = "pending") -> Iterator[Approval]:
        return self._list(list[Approval], "/v1/approvals", {"status": status})

    def approve(self, approval_id: str, comment: str | None = None) -> Approval:
        return self._call(Approval, "POST", path("/v1/approvals/{}/approve", approval_id), given(comment=comment))

    def deny(self, approval_id: str, comment: str | None = None) -> Approval:
        return self._call(Approval, "POST", path("/v1/approvals/{}/deny", approval_id), given(comment=comment))

    # Events

    def events(
        self, *, agent: str | None = None, run_id: str | None = None, type: str | None = None, after: str | None = None
    ) -> Iterator[Event]:
        """Past and then live events, without end, each once. `after` is an event's id, or `latest`.

        It connects when the first event is asked for. From then on it outlasts any break, and only a refusal ends it.
        """
        if run_id is not None:
            return self.transport.events(path("/v1/runs/{}/events", run_id), type, after)
        return self.transport.events(
            "/v1/events" if agent is None else path("/v1/agents/{}/events", agent), type, after
        )
