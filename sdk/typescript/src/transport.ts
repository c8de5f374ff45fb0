/** HTTP with retries, pages and event streams. */

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { createParser } from "eventsource-parser";

import { RateLimitedError, RefusedError, UnavailableError, UnreachableError, WeirError } from "./errors.js";
import type { WeirEvent } from "./models.js";

export type Query = Record<string, string | number | undefined>;

export interface Sending {
  /** Sent as JSON, or as a form if it is a `URLSearchParams`. */
  body?: unknown;
  query?: Query;
  idempotencyKey?: string;
  /** How long the server may hold the request. */
  waitMs?: number;
  signal?: AbortSignal;
}

export interface Settings {
  url: string;
  apiKey: string;
  tenant?: string;
  timeoutMs: number;
  retryForMs: number;
  traceparent?: string | (() => string | undefined);
}

/** The server says something every 15 seconds. */
const STREAM_SILENCE_MS = 45_000;
/** weir keeps no receipt of a chat message or of keystrokes, so a repeat would reach the agent again. */
const UNREPEATABLE = /^\/v1\/agents\/[^/]+\/(message|sandbox\/terminal)($|\?)/;
const CHAT = /^\/v1\/agents\/[^/]+\/message($|\?)/;
const CHAT_MS = 130_000;

/** A template tag under which each value stays one segment of the path. */
export function path(parts: TemplateStringsArray, ...segments: string[]): string {
  const encode = (segment: string): string => {
    if (!segment || segment === "." || segment === "..") {
      throw new TypeError(`${JSON.stringify(segment)} cannot be an id or a name`);
    }
    return encodeURIComponent(segment);
  };
  return String.raw(parts, ...segments.map(encode));
}

export function form(fields: Query): URLSearchParams {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return new URLSearchParams(given.map(([name, value]): [string, string] => [name, String(value)]));
}

function withQuery(target: string, query: Query = {}): string {
  const text = form(query).toString();
  return text ? `${target}${target.includes("?") ? "&" : "?"}${text}` : target;
}

function pauseMs(attempt: number): number {
  return Math.min(50 * 2 ** attempt, 2_000) * (0.5 + Math.random() / 2);
}

/** Its UTF-8 bytes, as curl would send them, with an escape only for what a header cannot hold. */
function headerValue(text: string): string {
  return Buffer.from(text.replace(/[^ -~\u0080-\uffff]|^ | $/g, encodeURIComponent)).toString("latin1");
}

/** weir's own 502 or 504 is no outage, but its last word on a call that it made. */
function isOutage(error: unknown): boolean {
  if (error instanceof UnavailableError) return error.status === 503 || error.code === RefusedError.PROXY_CODE;
  return error instanceof UnreachableError;
}

export class Transport {
  // Private, so that logging a client does not print its key.
  readonly #settings: Settings;

  constructor(settings: Settings) {
    if (!/^https?:\/\//i.test(settings.url)) {
      throw new WeirError(`the server's URL must start with http:// or https://, not ${JSON.stringify(settings.url)}`);
    }
    this.#settings = { ...settings, url: settings.url.replace(/\/+$/, "") };
  }

  get apiKey(): string {
    return this.#settings.apiKey;
  }

  set apiKey(next: string) {
    this.#settings.apiKey = next;
  }

  async json(method: string, target: string, sending: Sending = {}): Promise<unknown> {
    const text = await this.#send(method, target, sending, (response) => response.text());
    return text ? JSON.parse(text) : undefined;
  }

  async *items(first: string, query?: Query): AsyncGenerator<unknown, void> {
    const read = async (response: Response) => ({ text: await response.text(), link: response.headers.get("link") });
    for (let target: string | undefined = withQuery(first, query); target; ) {
      const { text, link }: { text: string; link: string | null } = await this.#send("GET", target, {}, read);
      yield* JSON.parse(text) as unknown[];
      target = link?.match(/<([^>]*)>; rel="next"/)?.[1];
    }
  }

  async *events(target: string, type?: string, after?: string, signal?: AbortSignal): AsyncGenerator<WeirEvent, void> {
    for (let hasConnected = false, attempt = 0; !signal?.aborted; attempt++) {
      try {
        const sending = { query: { type, after }, signal };
        const response = await this.#send("GET", target, sending, (opened) => opened, "text/event-stream");
        // The header turns `latest` into a position, should the stream break before its first event.
        [hasConnected, after] = [true, response.headers.get("events-after") ?? after];
        for await (const event of eventsOf(response, signal)) {
          [after, attempt] = [event.id, 0];
          yield event;
        }
      } catch (error) {
        if (!signal?.aborted && !(hasConnected && isOutage(error))) throw error;
      }
      await sleep(pauseMs(attempt), undefined, { signal }).catch(() => undefined);
    }
  }

  /** `read` is a part of each attempt, since an answer can also be lost halfway. */
  async #send<T>(
    method: string,
    target: string,
    { body, query, idempotencyKey, waitMs, signal }: Sending,
    read: (response: Response) => T | Promise<T>,
    accept = "application/json",
  ): Promise<T> {
    if (!target.startsWith("/")) throw new TypeError(`a path starts with /, and ${JSON.stringify(target)} does not`);
    const { url, tenant, timeoutMs, retryForMs, traceparent } = this.#settings;
    const [trace, isChat] = [typeof traceparent === "function" ? traceparent() : traceparent, CHAT.test(target)];
    const address = url + withQuery(target, waitMs === undefined ? query : { ...query, wait: `${Math.ceil(waitMs)}ms` });
    const content = body instanceof URLSearchParams ? body : JSON.stringify(body);
    const headers: Record<string, string> = { accept };
    if (typeof content === "string") headers["content-type"] = "application/json";
    if (tenant) headers["x-tenant-id"] = tenant;
    if (trace) headers.traceparent = headerValue(trace);
    // One key for all the attempts, so the write happens once.
    if (method === "POST") headers["idempotency-key"] = idempotencyKey ? headerValue(idempotencyKey) : randomUUID();

    for (let attempt = 0, deadline = Infinity; ; attempt++) {
      signal?.throwIfAborted();
      headers.authorization = `Bearer ${this.apiKey}`;
      const stop = new AbortController();
      const abort = () => stop.abort();
      const timer = setTimeout(abort, timeoutMs + (isChat ? CHAT_MS : (waitMs ?? 0)));
      signal?.addEventListener("abort", abort);
      let failure: WeirError;
      let askedMs = 0;
      try {
        const response = await fetch(address, { method, headers, body: content, redirect: "manual", signal: stop.signal });
        if (response.ok) return await read(response);
        failure = RefusedError.of(response.status, await response.text());
        askedMs = Number(response.headers.get("retry-after")) * 1_000 || 0;
      } catch (cause) {
        signal?.throwIfAborted();
        const reason = stop.signal.aborted ? "it timed out" : (((cause as Error).cause ?? cause) as Error).message;
        failure = new UnreachableError(`${method} ${address} got no answer: ${reason}`, { cause });
      } finally {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
      }
      deadline = Math.min(deadline, performance.now() + retryForMs);
      const pause = pauseMs(attempt) + askedMs;
      const mayPass = (isOutage(failure) && !UNREPEATABLE.test(target)) || failure instanceof RateLimitedError;
      if (!mayPass || performance.now() + pause > deadline) throw failure;
      await sleep(pause, undefined, { signal });
    }
  }
}

/** Ends when the stream ends, breaks, falls silent or is aborted. */
async function* eventsOf(response: Response, signal?: AbortSignal): AsyncGenerator<WeirEvent, void> {
  const reader = (response.body as ReadableStream<Uint8Array>).getReader();
  const cancel = () => void reader.cancel().catch(() => undefined);
  const [decoder, arrived] = [new TextDecoder(), [] as string[]];
  const parser = createParser({ onEvent: ({ data }) => arrived.push(data) });
  signal?.addEventListener("abort", cancel);
  try {
    while (!signal?.aborted) {
      const silence = setTimeout(cancel, STREAM_SILENCE_MS);
      const chunk = await reader.read().catch(() => undefined);
      clearTimeout(silence);
      if (!chunk?.value) return;
      parser.feed(decoder.decode(chunk.value, { stream: true }));
      for (const data of arrived.splice(0)) {
        if (!signal?.aborted) yield JSON.parse(data) as WeirEvent;
      }
    }
  } finally {
    signal?.removeEventListener("abort", cancel);
    cancel();
  }
}
