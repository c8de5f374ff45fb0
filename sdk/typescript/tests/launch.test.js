import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { Launched } from "@weir/sdk";

import { first, server } from "./support.js";

test("a launched agent has its input, renewed tokens and an output", async () => {
  const weir = server.client();
  const command = [process.execPath, fileURLToPath(new URL("launched-agent.js", import.meta.url))];
  await weir.registerTemplate({ agentType: "launched", runtimeSpec: { command } });
  const { agentId, runId } = await weir.spawn("launched", { task: "größe 🙂" });
  const run = await weir.waitForRun(runId, { timeoutMs: 60_000 });
  assert.equal(run.status, "completed", run.error?.message);
  const { token, ...rest } = run.output;
  const claims = JSON.parse(Buffer.from(token.split(".")[1], "base64url"));
  assert.deepEqual([claims.agent_id, claims.aud], [agentId, ["a&b"]]);
  assert.deepEqual(rest, { input: { task: "größe 🙂" }, kept: true, oldCredential: "UnauthorizedError" });
  assert.deepEqual((await first(weir.events({ agent: agentId, type: "agent.custom" }))).data.payload, { n: 1 });
});

test("outside weir it says so", () => {
  assert.throws(() => new Launched(), /must be launched by weir/);
});
