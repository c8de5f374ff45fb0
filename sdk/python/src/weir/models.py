"""What weir answers. A field that a newer server adds is ignored."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

JsonObject = dict[str, Any]


class Fault(Struct):
    path: str
    """A JSON Pointer into what was sent."""
    message: str


class Failure(Struct):
    code: str
    message: str


class Tokens(Struct):
    input: int
    output: int


class CuratedTemplate(Struct):
    id: str
    title: str
    description: str
    category: str
    params: JsonObject
    """The JSON Schema of what `install_template` takes."""


class Agent(Struct):
    id: str
    key: str | None
    name: str
    status: str
    tenant_id: str | None
    user_id: str | None
    parent_id: str | None
    template: str | None
    template_revision: int | None
    revision: int
    persona: str | None
    ir: Any
    """`None` for a launched agent."""
    params: Any
    triggers: list[JsonObject]
    permissions: dict[str, JsonObject]
    scopes: list[str]
    consent: JsonObject | None
    spiffe_id: str
    identity_fingerprint: str
    identity_public_key: str
    relations: list[dict[str, str]]
    host: str | None
    address: str | None
    supports_chat: bool
    workstation: JsonObject | None
    acting: JsonObject | None
    created_at: datetime


class Spawned(Struct):
    agent_id: str = field(name="workloadName")
    run_id: str | None = field(name="runId")


class Effect(Struct):
    step: str
    tool: str
    capability: str | None
    decision: str


class DryRun(Struct):
    effects: list[Effect]
    would_auto_reply: bool
    warnings: list[str]


class Step(Struct):
    id: str
    type: str | None
    tool: str | None
    args: Any
    status: str
    decision: str | None
    attempts: int
    output: Any
    error: Failure | None
    started_at: datetime
    ended_at: datetime | None
    kept: bool = False
    fallback: bool = False
    tokens: Tokens | None = None


class Wait(Struct):
    """Why a run is not moving. `kind` says which of the later fields it has."""

    kind: str
    step: str | None
    until: datetime | None = None
    approval_id: str | None = None
    consent_id: str | None = None
    run_id: str | None = None
    tool: str | None = None
    name: str | None = None
    key: str | None = None
    host: str | None = None
    attempt: int | None = None
    reason: str | None = None
    error: Failure | None = None


class Run(Struct):
    id: str
    agent_id: str
    tenant_id: str | None
    status: str
    mode: str
    trigger: Any
    input: Any
    output: Any
    answer: Any
    error: Failure | None
    waiting_for: list[Wait]
    needs_person: bool
    parent_run_id: str | None
    forked_from: str | None
    created_at: datetime
    ended_at: datetime | None
    tokens: Tokens | None = None
    steps: list[Step] = []

    @property
    def is_settled(self) -> bool:
        """Whether it has ended, or only a person can move it."""
        return self.ended_at is not None or self.needs_person


class Divergence(Struct):
    step: str | None
    reason: str
    recorded: Any
    replayed: Any


class Replay(Struct):
    matches: bool
    divergence: Divergence | None


class Approval(Struct):
    id: str
    tenant_id: str | None
    agent_id: str
    run_id: str
    step: str
    tool: str
    args: Any
    reason: str
    status: str
    requested_at: datetime
    expires_at: datetime
    decided_by: str | None
    comment: str | None


class Event(Struct):
    specversion: str
    id: str
    source: str
    type: str
    time: datetime
    data: JsonObject
    subject: str | None = None
    """The agent's id."""
