"""A client for weir. `weir.tools` serves functions as tools."""

from .client import WeirClient
from .errors import (
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    RateLimitedError,
    RefusedError,
    UnauthorizedError,
    UnavailableError,
    UnreachableError,
    WeirError,
)
from .launch import Launched
from .models import Agent, Approval, CuratedTemplate, DryRun, Event, Replay, Run, Spawned, Step

__all__ = [
    "Agent",
    "Approval",
    "ConflictError",
    "CuratedTemplate",
    "DryRun",
    "Event",
    "ForbiddenError",
    "InvalidError",
    "Launched",
    "NotFoundError",
    "RateLimitedError",
    "RefusedError",
    "Replay",
    "Run",
    "Spawned",
    "Step",
    "UnauthorizedError",
    "UnavailableError",
    "UnreachableError",
    "WeirClient",
    "WeirError",
]
