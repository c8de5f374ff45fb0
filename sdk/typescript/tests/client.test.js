import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";

import * as sdk from "@weir/sdk";

import { agentOf, all, ECHO, first, server, startProxy } from "./support.js";

const AWKWARD = "a/b?c=d&e#f %2F+é\u2028";
const weir = server.client();
const ids = (items) => items.map((item) => item.id);

test("a curated agent is installed, previewed, tried and forked", async () => {
  assert.equal((await weir.templates()).length, 10);
  const agent = await weir.installTemplate("vip-watcher");
  const preview = await weir.dryRunAgent(agent.id);
  assert.equal(preview.effects.find((effect) => effect.tool === "create_task").decision, "ask");
  assert.equal(preview.wouldAutoReply, false);
  const run = await weir.testRun(agent.id, "Please send the figures by Friday");
  assert.deepEqual([run.status, run.mode], ["completed", "test"]);

  agent.ir.guards.capabilities.tasks.level = "disabled";
  assert.ok((await weir.dryRun(agent.ir)).effects.some((effect) => effect.decision === "refuse"));
  const fork = await weir.putAgent("fork", agent.ir);
  assert.equal(fork.permissions.tasks.level, "disabled");
  assert.equal((await weir.pauseAgent("fork")).status, "paused");
  assert.equal((await weir.resumeAgent("fork")).status, "active");
  await weir.revokeAgent(fork.id);
  assert.deepEqual(ids(await all(weir.agents({ status: "revoked" }))), [fork.id]);
});

test("weir's keys are in camelCase and users' keys are as they were", async () => {
  const input = { snake_key: 1, steps: [{ step_id: 2 }] };
  const run = await weir.run((await weir.createAgent(ECHO)).id, input);
  assert.deepEqual([run.input, run.output, run.steps[0].output], [input, input, input]);
  assert.ok(run.agentId && run.steps[0].startedAt);
});

test("approvals move a waiting run", async () => {
  const agent = await weir.createAgent(agentOf({ type: "tool", tool: "create_task", args: { title: "x" } }));
  const runs = [await weir.run(agent.id), await weir.run(agent.id)];
  const [allowed, denied] = runs.map((run) => run.waitingFor[0].approvalId);
  assert.deepEqual(ids(await all(weir.approvals())), [denied, allowed]);
  assert.equal((await weir.approve(allowed, "fine")).comment, "fine");
  assert.equal((await weir.deny(denied)).status, "denied");
  const ended = await Promise.all(runs.map((run) => weir.waitForRun(run.id)));
  assert.deepEqual(ended.map((run) => run.status), ["completed", "failed"]);
});

test("a template is spawned in the client's tenant, and its run is replayed and forked", async () => {
  await weir.registerTemplate({ agentType: "echo", ir: ECHO });
  const { agentId, runId } = await weir.spawn("echo", { task: "count", input: { to: 3 }, userId: "ann" });
  assert.deepEqual((await weir.waitForRun(runId)).output, { task: "count", to: 3 });
  assert.equal((await weir.getAgent(agentId)).tenantId, "acme");
  assert.equal((await weir.replay(runId)).matches, true);
  const edited = agentOf({ type: "set", value: 7 });
  assert.equal((await weir.replay(runId, edited)).divergence.step, "s0");
  assert.equal((await weir.waitForRun((await weir.fork(runId, "s0", edited)).id)).output, 7);
});

test("waiting ends at its timeout or its signal", async () => {
  const agent = await weir.createAgent(agentOf({ type: "sleep", for: "1h" }));
  const run = await weir.run(agent.id, {}, { timeoutMs: 200 });
  assert.equal(run.waitingFor[0].kind, "timer");
  await assert.rejects(weir.waitForRun(run.id, { signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  assert.equal((await weir.cancelRun(run.id)).status, "cancelled");
});

test("a test run with no time to wait tells the server so", async (t) => {
  const [agent, { url, paths }] = [await weir.createAgent(ECHO), await startProxy(t)];
  assert.equal((await server.client({ url }).testRun(agent.id, "hi", { timeoutMs: 0 })).mode, "test");
  assert.match(paths[0], /test-run\?wait=0ms$/);
});

test("waiting ends when the agent is paused", { timeout: 60_000 }, async () => {
  const agent = await weir.createAgent(agentOf({ type: "wait", signal: "go" }));
  const run = await weir.startRun(agent.id);
  await weir.pauseAgent(agent.id);
  assert.deepEqual([run.needsPerson, (await weir.waitForRun(run.id)).needsPerson], [false, true]);
});

test("a lost answer is asked for again and the write happens once", async (t) => {
  const [agent, proxy] = [await weir.createAgent(ECHO), await startProxy(t, "lose", async () => {})];
  const run = await server.client({ url: proxy.url }).run(agent.id, { n: 1 });
  assert.deepEqual([proxy.keys.length, new Set(proxy.keys).size], [3, 1]);
  assert.deepEqual(ids(await all(weir.runs({ agent: agent.id }))), [run.id]);
});

test("retries honour Retry-After and end", async (t) => {
  const [{ url, faults }, began] = [await startProxy(t, 429), Date.now()];
  assert.equal((await server.client({ url }).templates()).length, 10);
  assert.ok(Date.now() - began >= 1_000);
  faults.push(503);
  await assert.rejects(server.client({ url, retryForMs: 500 }).templates(), { name: "UnavailableError", message: /Not now/ });
  faults.push(...Array(100).fill("lose"));
  await assert.rejects(server.client({ url, retryForMs: 200 }).templates(), sdk.UnreachableError);
});

test("a caller's own key names one write", async () => {
  const [agent, keyed] = [await weir.createAgent(ECHO), { idempotencyKey: `${AWKWARD}\r\n` }];
  assert.equal((await weir.startRun(agent.id, 1, keyed)).id, (await weir.startRun(agent.id, 1, keyed)).id);
  await assert.rejects(weir.startRun(agent.id, 2, keyed), { name: "ConflictError", code: "idempotency_conflict" });
});

test("a key goes as curl would send it", async (t) => {
  const { url, keys } = await startProxy(t);
  await server.client({ url }).createAgent(ECHO, { idempotencyKey: "order:42 é/100%\n" });
  assert.equal(Buffer.from(keys[0], "latin1").toString(), "order:42 é/100%%0A");
});

test("chat, keystrokes and weir's own 502 are not repeated", async (t) => {
  const { url, keys } = await startProxy(t, "lose", 504, "lose", 504);
  const client = server.client({ url });
  await assert.rejects(client.chat("nobody", "hi"), sdk.UnreachableError);
  await assert.rejects(client.chat("nobody", "hi"), sdk.UnavailableError);
  const type = () => client.request("POST", "/v1/agents/nobody/sandbox/terminal", { query: { rows: 9, columns: 9 } });
  await assert.rejects(type(), sdk.UnreachableError);
  await assert.rejects(type(), sdk.UnavailableError);
  const body = { name: "s", transport: { kind: "stdio", command: "false" } };
  await assert.rejects(client.request("POST", "/v1/mcp-servers", { body }), { status: 502 });
  assert.equal(keys.length, 5);
});

test("each call carries the current trace", async (t) => {
  const [{ url, traces }, trace] = [await startProxy(t), `00-${"1".repeat(32)}-${"2".repeat(16)}-01`];
  const client = server.client({ url, traceparent: () => (traces.length === 0 ? trace : undefined) });
  assert.deepEqual(await client.templates(), await client.templates());
  assert.deepEqual(traces, [trace, undefined]);
});

test("lists go through every page", async (t) => {
  const [agent, proxy] = [await weir.createAgent(ECHO), await startProxy(t)];
  const started = await Promise.all(Array.from({ length: 205 }, (_, n) => weir.startRun(agent.id, n)));
  const listed = await all(server.client({ url: proxy.url }).runs({ agent: agent.id }));
  assert.deepEqual(ids(listed).sort(), ids(started).sort());
  assert.equal(proxy.keys.length, 3);
});

test("errors have a class, a code and every fault", async () => {
  const invalid = await weir.createAgent({ name: "x", stepz: [], persona: 3 }).catch((error) => error);
  assert.ok(invalid instanceof sdk.InvalidError && invalid instanceof sdk.WeirError);
  assert.ok(["/stepz", "/persona"].every((path) => invalid.errors.some((fault) => fault.path === path)));
  await assert.rejects(weir.installTemplate("no-such"), { name: "NotFoundError", code: "template_not_found" });
  await assert.rejects(first(server.client({ apiKey: "wrong" }).events()), sdk.UnauthorizedError);
  const { key } = await weir.request("POST", "/v1/keys", { body: { role: "viewer", tenant_id: "acme", user_id: "ann" } });
  await assert.rejects(server.client({ apiKey: key }).createAgent(ECHO), sdk.ForbiddenError);
});

test("text stays text in paths and queries", async () => {
  const run = await weir.startRun((await weir.createAgent(agentOf({ type: "wait", signal: AWKWARD }))).id);
  await weir.signal(run.id, AWKWARD, AWKWARD);
  assert.equal((await weir.waitForRun(run.id, { timeoutMs: 30_000 })).output, AWKWARD);
  assert.equal((await first(weir.events({ runId: run.id, type: "run.completed" }))).data.output, AWKWARD);

  for (const thread of [AWKWARD, "a/b?c=d"]) {
    await weir.request("POST", "/v1/messages", { body: { thread_id: thread, sender: "ann", text: thread } });
  }
  const found = await all(weir.items("/v1/messages", { thread_id: AWKWARD }));
  assert.deepEqual(found.map((message) => message.text), [AWKWARD]);
  await assert.rejects(weir.getAgent("../keys"), { code: "agent_not_found" });
  for (const segment of ["", ".", "..", undefined]) await assert.rejects(weir.getAgent(segment), /cannot be an id/);
  await assert.rejects(weir.request("GET", "v1/keys"), /starts with \//);
});

test("the local server is found, and its key goes nowhere else", async (t) => {
  t.after(() => delete process.env.WEIR_DATA);
  process.env.WEIR_DATA = server.data;
  const local = new sdk.WeirClient();
  assert.equal((await local.request("GET", "/v1/whoami")).role, "admin");
  assert.doesNotMatch(inspect(local, { depth: 9 }), /weir_admin|nats:/);
  assert.throws(() => new sdk.WeirClient({ url: server.url }), /needs a key/);
  process.env.WEIR_DATA = `${server.data}/missing`;
  assert.throws(() => new sdk.WeirClient(), /weir serve/);
});

test("a signal ends the events", async () => {
  assert.deepEqual(await all(weir.events({ after: "latest", signal: AbortSignal.timeout(100) })), []);
});

test("a stream of the latest that breaks before its first event misses nothing", { timeout: 60_000 }, async (t) => {
  const agent = await weir.createAgent(ECHO);
  await weir.run(agent.id, "too early");
  const { url } = await startProxy(t, () => weir.run(agent.id, "in the gap"));
  const events = server.client({ url }).events({ agent: agent.id, type: "run.completed", after: "latest" });
  assert.equal((await first(events)).data.output, "in the gap");
});

test("events resume across a restart with none lost or repeated", async () => {
  const agent = await weir.createAgent(ECHO);
  await weir.run(agent.id);
  // The outage outlasts this client's retries, which do not bound a stream that has once connected.
  const events = server.client({ retryForMs: 0 }).events({ agent: agent.id });
  const seen = [(await events.next()).value];
  const reading = (async () => {
    for await (const event of events) if (seen.push(event) && event.type === "agent.revoked") return;
  })();
  await server.stop("SIGKILL");
  await server.start();
  await weir.run(agent.id);
  await weir.revokeAgent(agent.id);
  await reading;
  assert.deepEqual(seen, await all(weir.items(`/v1/agents/${agent.id}/events`)));
  assert.equal(seen.filter((event) => event.type === "run.completed").length, 2);
});
