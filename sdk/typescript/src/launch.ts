/** For a program that weir launches as an agent. */

import { readFileSync, writeFileSync } from "node:fs";

import { WeirClient } from "./client.js";
import { variable } from "./connection.js";
import { WeirError } from "./errors.js";
import type { JsonObject } from "./models.js";
import { form, path } from "./transport.js";

function required(name: string): string {
  const value = variable(name);
  if (!value) throw new WeirError(`${name} is not set: this program must be launched by weir, from a template`);
  return value;
}

/** This process's own agent. */
export class Launched<Input = JsonObject> {
  readonly id = required("AGENT_ID");
  readonly input = JSON.parse(readFileSync(required("WEIR_INPUT"), "utf8")) as Input;
  /** Calls weir as this agent. */
  readonly client = new WeirClient({
    url: required("WEIR_URL"),
    apiKey: required("WEIR_TOKEN"),
    traceparent: variable("TRACEPARENT"),
  });
  readonly #tokens = new Map<string, { token: string; renewAt: number }>();

  /** A JWT for another service. Ask at each use: it is kept, and renewed once half of its life is over. */
  async token(audience?: string, { scope, expiresIn }: { scope?: string; expiresIn?: number } = {}): Promise<string> {
    const wanted = { audience, scope, expires_in: expiresIn };
    const [key, now] = [JSON.stringify(wanted), Date.now()];
    const kept = this.#tokens.get(key);
    if (kept && now < kept.renewAt) return kept.token;
    const body = form({
      grant_type: "urn:ietf:params:oauth:grant-type:token-exchange",
      subject_token_type: "urn:ietf:params:oauth:token-type:access_token",
      subject_token: this.client.transport.apiKey,
      ...wanted,
    });
    const issued = await this.client.request<{ access_token: string; expires_in: number }>("POST", "/oauth/token", { body });
    this.#tokens.set(key, { token: issued.access_token, renewAt: now + (issued.expires_in * 1_000) / 2 });
    return issued.access_token;
  }

  /** Moves `client` to a new credential. The one in WEIR_TOKEN ends at the next call. */
  async renewCredential(): Promise<void> {
    const { token } = await this.client.request<{ token: string }>("POST", path`/v1/agents/${this.id}/credential`);
    this.client.transport.apiKey = token;
  }

  /** Adds an `agent.custom` event. */
  async emit(type: string, payload?: unknown): Promise<void> {
    await this.client.request("POST", path`/v1/agents/${this.id}/events`, { body: { type, payload } });
  }

  /** Sets what the run completes with, when this process exits with 0. */
  output(value: unknown): void {
    writeFileSync(required("WEIR_OUTPUT"), JSON.stringify(value ?? null));
  }
}
