import type { Fault } from "./models.js";

/** The base of all that the client throws for a failed call. */
export class WeirError extends Error {
  override name = this.constructor.name;
}

/** No answer came, in all the attempts. A write may or may not have taken effect. */
export class UnreachableError extends WeirError {}

/** An answer that is not 2xx. `code` is stable, and `errors` has each fault of an invalid document. */
export class RefusedError extends WeirError {
  /** The `code` of an answer that is not weir's own. */
  static readonly PROXY_CODE = "http_error";

  constructor(
    readonly status: number,
    readonly code: string,
    readonly detail: string,
    readonly errors: Fault[] = [],
  ) {
    super(`${code} (${status}): ${detail}`);
  }

  /** The error for an answer, of the class that its status calls for. */
  static of(status: number, body: string): RefusedError {
    let problem: Problem | null = null;
    try {
      problem = JSON.parse(body) as Problem | null;
    } catch {
      // A proxy's page.
    }
    const code = problem?.code ?? problem?.error ?? RefusedError.PROXY_CODE;
    const detail = problem?.detail ?? problem?.error_description ?? body.slice(0, 200);
    return new (BY_STATUS[status] ?? RefusedError)(status, code, detail, problem?.errors);
  }
}

/** 400, 413 or 422. */
export class InvalidError extends RefusedError {}
/** 401. */
export class UnauthorizedError extends RefusedError {}
/** 403. */
export class ForbiddenError extends RefusedError {}
/** 404. */
export class NotFoundError extends RefusedError {}
/** 409. */
export class ConflictError extends RefusedError {}
/** 429, after the retries. */
export class RateLimitedError extends RefusedError {}
/** 502, 503 or 504, after any retries. A write may or may not have taken effect. */
export class UnavailableError extends RefusedError {}

const BY_STATUS: Record<number, typeof RefusedError> = {
  400: InvalidError,
  401: UnauthorizedError,
  403: ForbiddenError,
  404: NotFoundError,
  409: ConflictError,
  413: InvalidError,
  422: InvalidError,
  429: RateLimitedError,
  502: UnavailableError,
  503: UnavailableError,
  504: UnavailableError,
};

interface Problem {
  code?: string;
  detail?: string;
  errors?: Fault[];
  // The token routes answer in OAuth's words.
  error?: string;
  error_description?: string;
}
