import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { connect, headers } from "@nats-io/transport-node";
import { ToolError, Tools } from "@weir/sdk/tools";
import { z } from "zod";

import { agentOf, server, until } from "./support.js";

const weir = server.client();
const nothing = z.object({});

async function serve(t, options, run) {
  const serving = await new Tools({ client: weir, natsUrl: server.natsUrl }).tool(options, run).start();
  t.after(() => serving.stop());
  return serving;
}

async function call(tool, args, step) {
  const guards = { capabilities: { [tool]: { level: "auto_act_limited" } } };
  const agent = await weir.createAgent({ ...agentOf({ type: "tool", tool, args: "{{ input }}", ...step }), guards });
  return weir.run(agent.id, args, { timeoutMs: 60_000 });
}

test("a function is described by its schema and called with what that parses", async (t) => {
  const input = z.object({ unit_price: z.number().refine((price) => price !== 13), count: z.int().default(2) });
  await serve(t, { name: "total", effect: "read", input, output: z.number() }, (args) => args.unit_price * args.count);
  const tool = await weir.request("GET", "/v1/tools/total");
  assert.deepEqual([tool.effect, tool.input_schema.required, tool.output_schema.type], ["read", ["unit_price"], "number"]);
  assert.equal((await call("total", { unit_price: 1.5 })).output, 3);
  assert.equal((await call("total", { unit_price: "1" })).error.code, "invalid_arguments");
  assert.match((await call("total", { unit_price: 13 })).error.message, /400: invalid arguments: \/unit_price/);
});

test("each kind of failure reaches the run", async (t) => {
  const logged = t.mock.method(console, "error", () => {});
  await serve(t, { name: "moody", input: z.object({ mood: z.string() }) }, ({ mood }, { attempt, runId }) => {
    if (mood === "busy" && attempt === 1) throw new ToolError("busy", 429, 0);
    if (mood === "cross") throw new ToolError("né\r\nNats-Service-Error-Code: 429");
    if (mood === "broken") throw new RangeError("oops");
    return mood === "wordy" ? "x".repeat(2_000_000) : [attempt, runId];
  });
  const retried = await call("moody", { mood: "busy" }, { retry: { backoff: "10ms" } });
  assert.deepEqual(retried.output, [2, retried.id]);
  assert.match((await call("moody", { mood: "cross" })).error.message, /400: né Nats-Service-Error-Code: 429$/);
  assert.match((await call("moody", { mood: "wordy" })).error.message, /over the broker's limit/);
  const broken = await call("moody", { mood: "broken" });
  assert.deepEqual([broken.waitingFor[0].kind, logged.mock.callCount()], ["resolution", 1]);
  await weir.resolve(broken.id, "done", { output: 4 });
  assert.equal((await weir.waitForRun(broken.id)).output, 4);
});

test("calls overlap, and the worker outlasts a restart", async (t) => {
  let arrived = 0;
  await serve(t, { name: "meet", effect: "read", input: nothing }, () => (arrived++, until(() => arrived >= 3)));
  await server.stop("SIGKILL");
  await server.start();
  const runs = await Promise.all([call("meet"), call("meet"), call("meet")]);
  assert.deepEqual(runs.map((run) => run.output), [true, true, true]);
});

test("a stopping worker finishes its calls", async (t) => {
  let stopped;
  const serving = await serve(t, { name: "last", input: nothing }, () => {
    stopped = serving.stop();
    return sleep(300, "finished");
  });
  assert.equal((await call("last")).output, "finished");
  await stopped;
});

test("a name that another tenant serves is refused", async (t) => {
  await server.client({ tenant: "other" }).registerTool({ name: "taken", transport: { kind: "nats" } });
  await assert.rejects(serve(t, { name: "taken", input: nothing }, () => 1), /tenant `other` also serves `taken`/);
  await assert.rejects(weir.request("GET", "/v1/tools/taken"), { status: 404 });
});

test("the broker may have several URLs, and a call has its trace", async (t) => {
  const tools = new Tools({ client: weir, natsUrl: `${server.natsUrl}, ${server.natsUrl}` });
  const serving = await tools.tool({ name: "traced", input: nothing }, (_, call) => call.traceparent).start();
  const [{ host, username, password }, sent] = [new URL(server.natsUrl), headers()];
  const broker = await connect({ servers: host, user: username, pass: password });
  t.after(() => Promise.all([serving.stop(), broker.close()]));
  sent.set("traceparent", "t");
  const answer = await broker.request("weir.sdk.tools.traced", '{"args": {}}', { headers: sent, timeout: 60_000 });
  assert.equal(answer.json(), "t");
});
