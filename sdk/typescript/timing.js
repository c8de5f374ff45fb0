// Times a run through the SDK against the same request by fetch, on the server at WEIR_URL.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { WeirClient } from "@weir/sdk";

const weir = new WeirClient();
const agent = await weir.createAgent({ name: "Echo", steps: [{ id: "echo", type: "set", value: "{{ input }}" }] });

const bySdk = async (input) => (await weir.run(agent.id, input)).output;

async function byFetch(input) {
  const headers = { authorization: `Bearer ${process.env.WEIR_API_KEY}`, "idempotency-key": randomUUID() };
  const url = `${process.env.WEIR_URL}/v1/agents/${agent.id}/runs?wait=60s`;
  return (await (await fetch(url, { method: "POST", headers, body: JSON.stringify({ input }) })).json()).output;
}

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1].toFixed(2).padStart(8);

for (const [rows, calls] of [[1, 1_000], [20_000, 20]]) {
  const value = Array.from({ length: rows }, (_, row) => ({ row, text: "some words to send", price: row / 7 }));
  const ways = [bySdk, byFetch].map((call) => ({ call, wall: [], cpu: [] }));
  for (let round = 0; round < calls; round++) {
    for (const { call, wall, cpu } of ways) {
      const [began, used] = [performance.now(), process.cpuUsage()];
      const output = await call(value);
      const { user, system } = process.cpuUsage(used);
      wall.push(performance.now() - began);
      cpu.push((user + system) / 1_000);
      assert.equal(output.length, rows);
    }
  }
  for (const { call, wall, cpu } of ways) {
    const bytes = String(JSON.stringify(value).length).padStart(8);
    console.log(`${bytes} bytes ${call.name.padEnd(8)} ${median(wall)} ms, of which ${median(cpu)} ms client CPU`);
  }
}
