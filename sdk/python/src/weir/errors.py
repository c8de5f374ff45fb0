"""What a call can raise."""

from collections.abc import Sequence

import msgspec

from .models import Fault

PROXY_CODE = "http_error"
"""The `code` of an answer that is not weir's own."""


class WeirError(Exception):
    """The base of all that the client raises for a failed call."""


class UnreachableError(WeirError):
    """No answer came, in all the attempts. A write may or may not have taken effect."""


class RefusedError(WeirError):
    """An answer that is not 2xx. `code` is stable, and `errors` has each fault of an invalid document."""

    def __init__(self, status: int, code: str, detail: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(status, code, detail, errors)
        self.status, self.code, self.detail, self.errors = status, code, detail, list(errors)

    def __str__(self) -> str:
        return f"{self.code} ({self.status}): {self.detail}"


class InvalidError(RefusedError):
    """400, 413 or 422."""


class UnauthorizedError(RefusedError):
    """401."""


class ForbiddenError(RefusedError):
    """403."""


class NotFoundError(RefusedError):
    """404."""


class ConflictError(RefusedError):
    """409."""


class RateLimitedError(RefusedError):
    """429, after the retries."""


class UnavailableError(RefusedError):
    """502, 503 or 504, after any retries. A write may or may not have taken effect."""


_BY_STATUS: dict[int, type[RefusedError]] = {
    **dict.fromkeys((400, 413, 422), InvalidError),
    401: UnauthorizedError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    429: RateLimitedError,
    **dict.fromkeys((502, 503, 504), UnavailableError),
}


class _Problem(msgspec.Struct):
    code: str = ""
    detail: str = ""
    errors: list[Fault] = []
    # The token routes answer in OAuth's words.
    error: str = ""
    error_description: str = ""


def refusal(status: int, body: bytes) -> RefusedError:
    try:
        problem = msgspec.json.decode(body, type=_Problem)
    except (msgspec.DecodeError, UnicodeDecodeError):
        problem = _Problem()  # A proxy's page.
    code = problem.code or problem.error or PROXY_CODE
    detail = problem.detail or problem.error_description or body[:200].decode(errors="replace")
    return _BY_STATUS.get(status, RefusedError)(status, code, detail, problem.errors)
