import { camelCase } from "./casing.js";
import { find, variable } from "./connection.js";
import type * as weir from "./models.js";
import { path, type Query, type Sending, Transport } from "./transport.js";

export interface ClientOptions {
  /** With `apiKey`, by default WEIR_URL and WEIR_API_KEY, else those of the server that runs on this machine. */
  url?: string;
  apiKey?: string;
  /** Where an admin key acts. */
  tenant?: string;
  /** For one attempt. */
  timeoutMs?: number;
  /** How long after a call's first failure it may still be tried again. */
  retryForMs?: number;
  /** A W3C trace context, or a function that gives the current one. */
  traceparent?: string | (() => string | undefined);
}

export interface Keyed {
  /** Makes the call safe to repeat from another process too. */
  idempotencyKey?: string;
}

export interface Waiting {
  /** After this long the run is returned as it is. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface SpawnOptions extends Keyed {
  task?: string;
  input?: object;
  params?: object;
  /** Without this or a parent, the client's `tenant`. */
  tenantId?: string;
  userId?: string;
  parentId?: string;
  version?: string;
  scopes?: string[];
  host?: string;
  role?: string;
}

export interface EventOptions {
  agent?: string;
  runId?: string;
  type?: string;
  /** An event's id, or `latest`. */
  after?: string;
  /** Ends the iteration. */
  signal?: AbortSignal;
}

/** Short enough for proxies to let a request stand. */
const POLL_MS = 60_000;

/** Whether the run has ended, or only a person can move it. */
export function isSettled(run: weir.Run): boolean {
  return run.endedAt !== null || run.needsPerson;
}

/** A connection to one server. `agent` is always an agent's id or its key. */
export class WeirClient {
  readonly tenant?: string;
  readonly transport: Transport;
  readonly #natsUrl?: string;

  constructor(options: ClientOptions = {}) {
    const { url, apiKey, natsUrl } = find(options.url, options.apiKey);
    const { tenant = variable("WEIR_TENANT"), timeoutMs = 30_000, retryForMs = 30_000, traceparent } = options;
    this.tenant = tenant;
    this.#natsUrl = natsUrl;
    this.transport = new Transport({ url, apiKey, tenant, timeoutMs, retryForMs, traceparent });
  }

  /** The broker's address, if the server was found on this machine. */
  get natsUrl(): string | undefined {
    return this.#natsUrl;
  }

  /** The JSON of any route as it is sent, with the same retries and errors. */
  request<T = unknown>(method: string, target: string, sending?: Sending): Promise<T> {
    return this.transport.json(method.toUpperCase(), target, sending) as Promise<T>;
  }

  /** Each item of any list as it is sent, a page at a time. */
  items<T = unknown>(target: string, query?: Query): AsyncGenerator<T, void> {
    return this.transport.items(target, query) as AsyncGenerator<T, void>;
  }

  async #call<T>(method: string, target: string, sending?: Sending): Promise<T> {
    return camelCase(await this.transport.json(method, target, sending));
  }

  async *#list<T>(target: string, query?: Query): AsyncGenerator<T, void> {
    for await (const item of this.transport.items(target, query)) yield camelCase<T>(item);
  }

  // Templates

  /** The curated agents. */
  async templates(): Promise<weir.CuratedTemplate[]> {
    const all = [];
    for await (const template of this.#list<weir.CuratedTemplate>("/v1/agent-templates")) all.push(template);
    return all;
  }

  async installTemplate(templateId: string, params?: object, options?: Keyed): Promise<weir.Agent> {
    return this.#call("POST", "/v1/agents/from-template", { ...options, body: { template_id: templateId, params } });
  }

  /** Adds a type that `spawn` takes, or a revision of one. */
  async registerTemplate(template: object): Promise<{ agentType: string; revision: number; warnings: string[] }> {
    return this.#call("POST", "/v1/templates", { body: template });
  }

  async registerTool(tool: object): Promise<weir.JsonObject> {
    return this.request("POST", "/v1/tools", { body: tool });
  }

  // Agents

  async createAgent(ir: object, options?: Keyed): Promise<weir.Agent> {
    return this.#call("POST", "/v1/agents", { ...options, body: ir });
  }

  /** Creates the agent with this key, or edits it. */
  async putAgent(key: string, ir: object): Promise<weir.Agent> {
    return this.#call("PUT", path`/v1/agents/${key}`, { body: ir });
  }

  async spawn(agentType: string, { idempotencyKey, ...fields }: SpawnOptions = {}): Promise<weir.Spawned> {
    const body = { ...fields, agentType, tenantId: fields.tenantId ?? (fields.parentId ? undefined : this.tenant) };
    type Answer = { workloadName: string; runId: string | null };
    const { workloadName, runId } = await this.request<Answer>("POST", "/spawn", { body, idempotencyKey });
    return { agentId: workloadName, runId };
  }

  async getAgent(agent: string): Promise<weir.Agent> {
    return this.#call("GET", path`/v1/agents/${agent}`);
  }

  agents({ status }: { status?: weir.AgentStatus } = {}): AsyncGenerator<weir.Agent, void> {
    return this.#list("/v1/agents", { status });
  }

  async pauseAgent(agent: string): Promise<weir.Agent> {
    return this.#call("POST", path`/v1/agents/${agent}/pause`);
  }

  async resumeAgent(agent: string): Promise<weir.Agent> {
    return this.#call("POST", path`/v1/agents/${agent}/resume`);
  }

  /** Ends it and all its descendants, for good. */
  async revokeAgent(agent: string): Promise<void> {
    await this.request("DELETE", path`/v1/agents/${agent}`);
  }

  /** A launched agent's answer. If that is lost, the message is not sent again. */
  async chat(agent: string, message: string, { sessionId }: { sessionId?: string } = {}): Promise<unknown> {
    return this.request("POST", path`/v1/agents/${agent}/message`, { body: { message, sessionId } });
  }

  async dryRun(ir: object): Promise<weir.DryRun> {
    return this.#call("POST", "/v1/agents/dry-run", { body: ir });
  }

  async dryRunAgent(agent: string): Promise<weir.DryRun> {
    return this.#call("POST", path`/v1/agents/${agent}/dry-run`);
  }

  /** Like `run`, but its writes are only proposed. */
  async testRun(
    agent: string,
    prompt?: string,
    { input, trigger, ...waiting }: Waiting & { input?: unknown; trigger?: object } = {},
  ): Promise<weir.Run> {
    return this.#settle("POST", path`/v1/agents/${agent}/test-run`, { ...waiting, body: { prompt, input, trigger } });
  }

  // Runs

  async startRun(agent: string, input?: unknown, options?: Keyed): Promise<weir.Run> {
    return this.run(agent, input, { ...options, timeoutMs: 0 });
  }

  /** Starts a run, and waits as `waitForRun` does. */
  async run(agent: string, input?: unknown, options?: Keyed & Waiting): Promise<weir.Run> {
    return this.#settle("POST", path`/v1/agents/${agent}/runs`, { ...options, body: { input } });
  }

  async getRun(runId: string): Promise<weir.Run> {
    return this.waitForRun(runId, { timeoutMs: 0 });
  }

  /** The run, once it has ended or needs a person. */
  async waitForRun(runId: string, options: Waiting = {}): Promise<weir.Run> {
    return this.#settle("GET", path`/v1/runs/${runId}`, options);
  }

  async #settle(method: string, target: string, { timeoutMs = Infinity, ...sending }: Sending & Waiting) {
    const deadline = performance.now() + timeoutMs;
    const waitMs = () => Math.max(0, Math.min(deadline - performance.now(), POLL_MS));
    let run = await this.#call<weir.Run>(method, target, { ...sending, waitMs: waitMs() });
    while (!isSettled(run) && waitMs() > 0) {
      run = await this.#call("GET", path`/v1/runs/${run.id}`, { waitMs: waitMs(), signal: sending.signal });
    }
    return run;
  }

  runs({ agent, status }: { agent?: string; status?: weir.RunStatus } = {}): AsyncGenerator<weir.Run, void> {
    return this.#list(agent === undefined ? "/v1/runs" : path`/v1/agents/${agent}/runs`, { status });
  }

  async cancelRun(runId: string): Promise<weir.Run> {
    return this.#call("POST", path`/v1/runs/${runId}/cancel`);
  }

  async signal(runId: string, name: string, body?: unknown, options?: Keyed): Promise<weir.Run> {
    return this.#call("POST", path`/v1/runs/${runId}/signals/${name}`, { ...options, body });
  }

  /** Says what came of a write whose outcome is unknown. With `attempt`, it is refused if another is in doubt. */
  async resolve(
    runId: string,
    outcome: "done" | "retry" | "failed",
    fields?: { step?: string; attempt?: number; output?: unknown },
  ): Promise<weir.Run> {
    return this.#call("POST", path`/v1/runs/${runId}/resolve`, { body: { ...fields, outcome } });
  }

  async replay(runId: string, ir?: object): Promise<weir.Replay> {
    return this.#call("POST", path`/v1/runs/${runId}/replay`, { body: { ir } });
  }

  async fork(runId: string, fromStep: string, ir?: object): Promise<weir.Run> {
    return this.#call("POST", path`/v1/runs/${runId}/fork`, { body: { from_step: fromStep, ir } });
  }

  // Approvals

  /** By default the pending ones; `null` asks for all. */
  approvals({ status = "pending" }: { status?: weir.ApprovalStatus | null } = {}): AsyncGenerator<weir.Approval, void> {
    return this.#list("/v1/approvals", { status: status ?? undefined });
  }

  async approve(approvalId: string, comment?: string): Promise<weir.Approval> {
    return this.#call("POST", path`/v1/approvals/${approvalId}/approve`, { body: { comment } });
  }

  async deny(approvalId: string, comment?: string): Promise<weir.Approval> {
    return this.#call("POST", path`/v1/approvals/${approvalId}/deny`, { body: { comment } });
  }

  // Events

  /**
   * Past and then live events, without end, each once. It connects when the first event is asked for. From then on it
   * outlasts any break, and only a refusal or `signal` ends it.
   */
  events({ agent, runId, type, after, signal }: EventOptions = {}): AsyncGenerator<weir.WeirEvent, void> {
    const ofAgent = agent === undefined ? "/v1/events" : path`/v1/agents/${agent}/events`;
    return this.transport.events(runId === undefined ? ofAgent : path`/v1/runs/${runId}/events`, type, after, signal);
  }
}
