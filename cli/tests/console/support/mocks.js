// Stand-ins for tools and for a model, on one loopback port.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

/** @typedef {{status?: number, takesMs?: number, body?: unknown}} Answer */

export class Mocks {
  url = "";
  /** @type {Map<string, (request: any) => Answer>} By path. */
  answers = new Map();
  /** @type {{path: string, args: any}[]} */
  calls = [];

  server = createServer(async (request, response) => {
    const [path, given] = [request.url ?? "", /** @type {any} */ (await json(request))];
    this.calls.push({ path, args: given.args });
    const { status = 200, takesMs = 0, body = {} } = this.answers.get(path)?.(given) ?? { status: 404 };
    await setTimeout(takesMs);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (this.server.address()).port}`;
    return this;
  }

  /** Registers a tool for every tenant. By default it echoes its arguments.
   * @param {import("./server.js").Client} admin @param {string} name @param {"read" | "write"} effect @param {(request: any) => Answer} answer */
  tool(admin, name, effect, answer = ({ args }) => ({ body: args })) {
    this.answers.set(`/${name}`, answer);
    return admin.post("/v1/tools", {
      name,
      effect,
      tenants: ["*"],
      transport: { kind: "http", url: `${this.url}/${name}` },
    });
  }

  /** The arguments of each call to a tool. @param {string} name */
  received(name) {
    return this.calls.filter(({ path }) => path === `/${name}`).map(({ args }) => args);
  }
}
