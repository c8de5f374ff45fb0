// A real `weir serve` in a folder of its own.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

/** Only a failing test waits this long. */
export const PATIENCE_MS = 45_000;

const BINARY = process.env.WEIR_BIN ?? new URL("../../../../target/debug/weir", import.meta.url).pathname;

/** Polls until `probe` gives something. @template Found @param {() => Promise<Found>} probe */
export async function eventually(probe) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await setTimeout(50)) {
    const found = await probe();
    if (found) return found;
  }
  assert.fail(`gave up waiting for ${probe}`);
}

/** The API, with one key. Every call must succeed. */
export class Client {
  constructor(url = "", key = "") {
    this.url = url;
    this.key = key;
  }

  /** @param {string} method @param {string} route @param {unknown} [body] @returns {Promise<any>} */
  async send(method, route, body) {
    const headers = { authorization: `Bearer ${this.key}` };
    const response = await fetch(this.url + route, {
      method,
      headers,
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
    const text = await response.text();
    assert(response.ok, `${method} ${route}: ${text}`);
    return text && JSON.parse(text);
  }

  /** @param {string} route */
  get = (route) => this.send("GET", route);
  /** @param {string} route @param {unknown} [body] */
  post = (route, body) => this.send("POST", route, body);

  /** @param {string} role @param {string} tenant_id @param {string} user_id */
  async user(role, tenant_id, user_id) {
    return new Client(this.url, (await this.post("/v1/keys", { role, tenant_id, user_id })).key);
  }

  /** @param {string} name @param {object[]} steps @param {object} [more] @returns {Promise<string>} */
  async agent(name, steps, more) {
    return (await this.post("/v1/agents", { name, steps, ...more })).id;
  }

  /** Starts a run, and by default waits until it has ended or needs a person. @param {string} agent @returns {Promise<string>} */
  async run(agent, input = {}, wait = "90s") {
    return (await this.post(`/v1/agents/${agent}/runs?wait=${wait}`, { input })).id;
  }
}

/** Its own calls use the admin key. */
export class Weir extends Client {
  folder = "";
  /** The link that it printed when it last started. */
  link = "";
  /** @type {import("node:child_process").ChildProcess | undefined} */
  process;

  /** Starts, or starts again on the same port. @param {Record<string, string>} [environment] */
  async start(environment) {
    this.folder ||= await mkdtemp(join(tmpdir(), "weir-console-"));
    const listen = this.url ? new URL(this.url).host : "127.0.0.1:0";
    const inherited = Object.entries(process.env).filter(
      ([name]) => !/^(WEIR_|INVOCATION_ID|JOURNAL_STREAM)/.test(name) || name === "WEIR_NATS_SERVER",
    );
    const env = { ...Object.fromEntries(inherited), WEIR_LOG: "warn", ...environment };
    const child = spawn(BINARY, ["serve", "--data", this.folder, "--listen", listen], {
      env,
      stdio: ["ignore", "pipe", "inherit"],
    });
    [this.process, this.link] = [child, ""];
    for await (const line of createInterface(child.stdout)) {
      if ((this.link = line.match(/http\S+/)?.[0] ?? "")) break;
    }
    assert(this.link, "weir serve ended without printing a link");
    ({ url: this.url, api_key: this.key } = JSON.parse(await readFile(join(this.folder, "connection.json"), "utf8")));
    return this;
  }

  async stop() {
    if (this.process?.kill()) await once(this.process, "exit");
  }

  async remove() {
    // What it has launched would outlive it.
    for (const { id, host } of await this.get("/v1/agents?status=active&limit=1000")) {
      if (!host) continue;
      await this.send("DELETE", `/v1/agents/${id}`);
      const headers = { authorization: `Bearer ${this.key}` };
      await eventually(
        async () => (await fetch(`${this.url}/v1/agents/${id}/logs`, { headers })).headers.get("log-ended") === "true",
      );
    }
    await this.stop();
    await rm(this.folder, { recursive: true });
  }
}
