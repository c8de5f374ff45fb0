/** Serves plain functions as tools over NATS. */

import { connect, headers, type Msg, type NatsConnection } from "@nats-io/transport-node";
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";

import { camelCase } from "./casing.js";
import { WeirClient } from "./client.js";
import { variable } from "./connection.js";
import { WeirError } from "./errors.js";
import type { WeirEvent } from "./models.js";

export interface Call {
  /** The same on every attempt. */
  callId: string;
  attempt: number;
  runId: string;
  agentId: string;
  tenantId: string | null;
  /** The call's span, if weir exports traces. */
  traceparent?: string;
}

/** Types are gone at run time, so a schema (Zod's, or any Standard JSON Schema) gives both them and the JSON Schema. */
export interface ToolOptions<Args, Output> {
  name: string;
  description?: string;
  input: StandardSchemaV1<unknown, Args> & StandardJSONSchemaV1<unknown, Args>;
  output?: StandardJSONSchemaV1<unknown, Output>;
  /** By default it is a write. */
  effect?: "read" | "write";
  capability?: string;
  idempotent?: boolean;
  tenants?: string[];
}

export interface Serving {
  /** Takes no more calls, finishes those that it has, and disconnects. */
  stop(): Promise<void>;
}

/** Fails the step. With status 429 the call is made again; any other error is an unknown outcome. */
export class ToolError extends Error {
  constructor(
    message: string,
    readonly status = 400,
    readonly retryAfterSeconds?: number,
  ) {
    super(message);
  }
}

interface Tool {
  document: object;
  call(args: unknown, call: Call): Promise<unknown>;
}

/**
 * A set of tools. `client` registers them, so it needs an admin key. `natsUrl` reaches the broker's public account, and
 * may be several with commas between. By default it is WEIR_NATS_PUBLIC, else the local server's.
 */
export class Tools {
  readonly #tools = new Map<string, Tool>();
  readonly #options: { client?: WeirClient; natsUrl?: string };

  constructor(options: { client?: WeirClient; natsUrl?: string } = {}) {
    this.#options = options;
  }

  tool<Args, Output>(
    { input, output, ...settings }: ToolOptions<Args, Output>,
    run: (args: Args, call: Call) => NoInfer<Output> | Promise<NoInfer<Output>>,
  ): this {
    if (this.#tools.has(settings.name)) throw new TypeError(`there is already a tool \`${settings.name}\``);
    const dialect = { target: "draft-2020-12" };
    this.#tools.set(settings.name, {
      document: {
        ...settings,
        transport: { kind: "nats" },
        input_schema: input["~standard"].jsonSchema.input(dialect),
        output_schema: output?.["~standard"].jsonSchema.output(dialect),
      },
      async call(args, call) {
        const checked = await input["~standard"].validate(args);
        if (checked.issues) throw new ToolError(`invalid arguments: ${checked.issues.map(describe).join("; ")}`);
        return run(checked.value, call);
      },
    });
    return this;
  }

  /** Serves until SIGINT or SIGTERM, and then finishes the calls that it has. */
  async serve(): Promise<void> {
    const signalled = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
    const serving = await this.start();
    await signalled;
    await serving.stop();
  }

  /** Registers the tools, and serves them until it is stopped. */
  async start(): Promise<Serving> {
    if (this.#tools.size === 0) throw new WeirError("there is nothing to serve: add a function with `tools.tool`");
    const client = this.#options.client ?? new WeirClient();
    const natsUrl = this.#options.natsUrl ?? variable("WEIR_NATS_PUBLIC") ?? client.natsUrl;
    if (!natsUrl) throw new WeirError("tools need the broker's address: pass `natsUrl`, or set WEIR_NATS_PUBLIC");
    await refuseNamesakes(client, this.#tools);
    for (const { document } of this.#tools.values()) await client.registerTool(document);
    // The server's namespace is the end of any event's source.
    const [{ source }] = await client.request<[WeirEvent]>("GET", "/v1/events?limit=1");
    const prefix = `weir.${source.replace("/weir/", "")}.tools.`;

    const broker = await connectTo(natsUrl);
    const answering = new Set<Promise<unknown>>();
    const subscriptions = [...this.#tools].map(([name, tool]) => {
      const callback = (error: Error | null, message: Msg): void => {
        const answered = (error ? Promise.reject(error) : answer(broker, tool, message))
          .catch((cause: unknown) => console.error(`cannot serve the tool \`${name}\`:`, cause))
          .finally(() => answering.delete(answered));
        answering.add(answered);
      };
      return broker.subscribe(prefix + name, { queue: name, callback });
    });
    await broker.flush();
    return {
      async stop() {
        // These fail only while the broker is away, when there is nothing left to take or to send.
        await Promise.allSettled(subscriptions.map((subscription) => subscription.drain()));
        await Promise.all(answering);
        await broker.flush().catch(() => undefined);
        await broker.close();
      },
    };
  }
}

async function refuseNamesakes(client: WeirClient, tools: Map<string, Tool>): Promise<void> {
  const own = await client.request<{ tenant_id: string }>("GET", "/v1/whoami");
  type Known = { name: string; tenant_id?: string; transport?: { kind: string } };
  for await (const { name, tenant_id: tenant, transport } of client.items<Known>("/v1/tools")) {
    if (transport?.kind.toLowerCase() === "nats" && tools.has(name) && tenant !== own.tenant_id) {
      throw new WeirError(
        `tenant \`${tenant}\` also serves \`${name}\` over NATS, and each would get the other's calls: ` +
          "choose another name, or have one tool serve both, with `tenants`",
      );
    }
  }
}

function describe({ path = [], message }: StandardSchemaV1.Issue): string {
  return `/${path.map((part) => String(typeof part === "object" ? part.key : part)).join("/")}: ${message}`;
}

/** The NATS client takes no credentials from URLs, so the first one's are passed for all. */
function connectTo(urls: string): Promise<NatsConnection> {
  const parsed = urls.split(",").map((url) => new URL(url.includes("://") ? url : `nats://${url.trim()}`));
  const [{ protocol, username, password }] = parsed as [URL];
  const [user, pass] = [username, password].map(decodeURIComponent);
  const credentials = pass ? { user, pass } : { token: user || undefined };
  const tls = protocol === "tls:" ? {} : undefined;
  return connect({ servers: parsed.map((url) => url.host), ...credentials, tls, maxReconnectAttempts: -1 });
}

async function answer(broker: NatsConnection, tool: Tool, message: Msg): Promise<void> {
  try {
    const { args, ...call } = camelCase<Call & { args: unknown }>(message.json());
    call.traceparent = message.headers?.get("traceparent") || undefined;
    const output = Buffer.from(JSON.stringify((await tool.call(args, call)) ?? null));
    const most = broker.info?.max_payload ?? Infinity;
    if (output.length > most) throw new ToolError(`the output is over the broker's limit of ${most} bytes`, 413);
    message.respond(output);
  } catch (error) {
    if (!(error instanceof ToolError)) console.error(`the tool on ${message.subject} threw:`, error);
    const failure = error instanceof ToolError ? error : new ToolError(String(error), 500);
    const sent = headers();
    // A header is one line.
    sent.set("Nats-Service-Error", failure.message.slice(0, 1_000).replace(/\s+/g, " "));
    sent.set("Nats-Service-Error-Code", String(failure.status));
    if (failure.retryAfterSeconds !== undefined) sent.set("Retry-After", String(failure.retryAfterSeconds));
    message.respond("", { headers: sent });
  }
}
