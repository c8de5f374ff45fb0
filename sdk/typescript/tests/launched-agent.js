import { setTimeout as sleep } from "node:timers/promises";

import { Launched, WeirClient } from "@weir/sdk";

const me = new Launched();
const kept = (await me.token("ledger")) === (await me.token("ledger"));
const brief = () => me.token("a&b", { expiresIn: 2 });
const first = await brief();
await me.renewCredential();
while ((await brief()) === first) await sleep(50);
await me.emit("counted", { n: 1 });
const oldCredential = await new WeirClient({ apiKey: process.env.WEIR_TOKEN }).getAgent(me.id).catch((error) => error.name);
me.output({ input: me.input, kept, token: await brief(), oldCredential });
