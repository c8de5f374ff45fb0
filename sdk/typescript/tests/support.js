// A real server, from WEIR_BIN or the workspace's debug build, and a proxy that can lose its answers.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { WeirClient } from "@weir/sdk";

const BINARY = process.env.WEIR_BIN ?? fileURLToPath(new URL("../../../target/debug/weir", import.meta.url));
for (const name of ["URL", "API_KEY", "TENANT", "DATA", "NATS_PUBLIC"]) delete process.env[`WEIR_${name}`];

export async function until(check) {
  for (const deadline = Date.now() + 60_000; ; await sleep(20)) {
    const found = await check();
    if (found) return found;
    assert.ok(Date.now() < deadline, "it never happened");
  }
}

export async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

export async function first(items) {
  for await (const item of items) return item;
}

export const agentOf = (...steps) => ({ name: "Test", steps: steps.map((step, place) => ({ id: `s${place}`, ...step })) });
export const ECHO = agentOf({ type: "set", value: "{{ input }}" });

class Server {
  data = mkdtempSync(join(tmpdir(), "weir-"));
  address = "127.0.0.1:0";

  async start() {
    const options = { env: { ...process.env, WEIR_LOG: "error" }, stdio: ["ignore", "ignore", "inherit"] };
    this.process = spawn(BINARY, ["serve", "--data", this.data, "--listen", this.address, "--namespace", "sdk"], options);
    const file = join(this.data, "connection.json");
    const connection = await until(() => {
      assert.equal(this.process.exitCode, null, "the server ended");
      const found = existsSync(file) && JSON.parse(readFileSync(file, "utf8"));
      return found.pid === this.process.pid && found;
    });
    [this.url, this.apiKey, this.natsUrl] = [connection.url, connection.api_key, connection.nats_url];
    this.address = new URL(this.url).host;
  }

  async stop(signal) {
    this.process.kill(signal);
    await once(this.process, "exit");
  }

  client(options) {
    return new WeirClient({ url: this.url, apiKey: this.apiKey, tenant: "acme", ...options });
  }
}

export const server = new Server();
await server.start();
after(async () => {
  await server.stop("SIGTERM");
  rmSync(server.data, { recursive: true });
});

/**
 * Serves weir under /weir. Each of `faults` spoils one request: it is "lose" for the answer, a status to answer with, or
 * a function to wait for before the answer is cut off after its headers.
 */
export async function startProxy(test, ...faults) {
  const [keys, traces, paths] = [[], [], []];
  const proxy = createServer((incoming, outgoing) => {
    keys.push(incoming.headers["idempotency-key"]);
    paths.push(incoming.url);
    traces.push(incoming.headers.traceparent);
    const fault = faults.shift();
    if (typeof fault === "number") return outgoing.writeHead(fault, { "retry-after": "1" }).end("<h1>Not now</h1>");
    const { method, headers, url } = incoming;
    const forwarded = request(server.url + url.match(/^\/weir(\/.*)/)[1], { method, headers, agent: false }, (answer) => {
      outgoing.on("close", () => answer.destroy());
      if (fault === "lose") return outgoing.destroy();
      outgoing.writeHead(answer.statusCode, answer.headers);
      if (fault) return outgoing.write(":", () => fault().then(() => outgoing.socket.end()));
      outgoing.flushHeaders();
      answer.pipe(outgoing);
    });
    incoming.pipe(forwarded);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  test.after(() => proxy.close().closeAllConnections());
  return { url: `http://127.0.0.1:${proxy.address().port}/weir/`, keys, traces, paths, faults };
}
