// A server with something on every page.

import { mocks, weir } from "./browser.js";
import { CHATTY_RUNTIME, call, grant, say, waitFor, withConsent } from "./documents.js";
import { eventually } from "./server.js";

async function tools() {
  /** @param {number} takesMs @param {unknown} body */
  const slowly = (takesMs, body) => () => ({ takesMs, body });
  await mocks.tool(
    weir,
    "get_ticket",
    "read",
    slowly(120, { id: 4812, subject: "Charged twice for March", orders: [7731, 7732] }),
  );
  await mocks.tool(weir, "get_customer", "read", slowly(260, { plan: "team", since: "2024-05-02" }));
  await mocks.tool(weir, "search_policy", "read", slowly(170, { rule: "Refund duplicate charges in full." }));
  await mocks.tool(weir, "get_charge", "read", ({ args, attempt }) =>
    args.order === 7732 && attempt === 1
      ? { status: 503, takesMs: 80 }
      : { takesMs: 140, body: { order: args.order, amount: 49 } },
  );
  await mocks.tool(weir, "issue_refund", "write", slowly(230, { refund: "re_91f2", status: "succeeded" }));
  await mocks.tool(weir, "send_receipt", "write");
  await mocks.tool(weir, "pay_invoice", "write", () => ({ status: 504, body: { error: "the bank did not answer" } }));
  await mocks.tool(weir, "check_status", "read", ({ args }) => ({
    status: args.isDown ? 404 : 200,
    body: { healthy: !args.isDown },
  }));
  mocks.answers.set("/v1/chat/completions", ({ messages }) => {
    const asking = {
      tool_calls: [
        { id: "1", type: "function", function: { name: "search_policy", arguments: '{"query":"duplicate charge"}' } },
      ],
    };
    const isFirst = !messages.some((/** @type {{role: string}} */ { role }) => role === "tool");
    const message = {
      role: "assistant",
      ...(isFirst ? asking : { content: "Order 7732 repeats 7731. Refund it in full." }),
    };
    const choices = [{ message, finish_reason: isFirst ? "tool_calls" : "stop" }];
    return { takesMs: 380, body: { choices, usage: { prompt_tokens: isFirst ? 812 : 934, completion_tokens: 61 } } };
  });
}

async function templates() {
  /** @param {string} agentType @param {string} description @param {object} more */
  const register = (agentType, description, more) =>
    weir.post("/v1/templates", { agentType, version: "1.0.0", meta: { description }, ...more });
  await register("fetcher", "Reads one source.", { ir: { name: "Fetcher", steps: [say("Read it.")] } });
  await register("buyer", "Places an order.", { ir: { name: "Buyer", steps: [say("Ordered.")] } });
  await register("help-desk", "A long-lived process that answers questions.", { runtimeSpec: CHATTY_RUNTIME });
  const fetch = { id: "fetch", type: "spawn", template: "fetcher" };
  const delegation = { allowedChildTypes: ["fetcher"], maxDepth: 3 };
  await register("researcher", "Looks into a question.", { ir: { name: "Researcher", steps: [fetch] }, delegation });
  const steps = [{ id: "sources", type: "for_each", items: [1, 2], steps: [fetch] }, waitFor("reviewed")];
  await register("researcher", "Looks into a question, from several sources.", {
    version: "1.1.0",
    ir: { name: "Researcher", steps },
    delegation,
  });
}

/** @param {import("./server.js").Client} user */
async function refunds(user) {
  const charge = call("get_charge", { order: "{{ item }}" }, { id: "charge", retry: { backoff: "200ms" } });
  const charges = {
    id: "charges",
    type: "for_each",
    items: "{{ steps.ticket.orders }}",
    concurrency: 2,
    steps: [charge],
  };
  const steps = [
    call("get_ticket", { id: "{{ input.ticket }}" }, { id: "ticket" }),
    { id: "gather", type: "parallel", steps: [call("get_customer", {}, { id: "customer" }), charges] },
    { id: "assess", type: "model", prompt: "Should we refund? {{ steps.ticket.subject }}", tools: ["search_policy"] },
    call("issue_refund", { order: 7732, amount: 49, reason: "{{ steps.assess }}" }, { id: "refund" }),
    call("send_receipt", { to: "billing@example.com", subject: "Your refund for order 7732" }, { id: "receipt" }),
    say("Refunded order 7732."),
  ];
  const agent = await user.agent("Refund desk", steps, {
    description: "Checks a billing ticket against the policy, and refunds with approval.",
    triggers: [{ kind: "message_arrival", filter: { threads: ["billing"] } }],
    guards: { capabilities: { issue_refund: { level: "ask_before_action" }, send_receipt: { level: "draft_only" } } },
  });
  const [done, waiting] = await Promise.all([user.run(agent, { ticket: 4812 }), user.run(agent, { ticket: 4812 })]);
  const [{ approval_id }] = (await user.get(`/v1/runs/${done}`)).waiting_for;
  await user.post(`/v1/approvals/${approval_id}/approve`, { comment: "A clear duplicate" });
  await user.get(`/v1/runs/${done}?wait=60s`);
  return { agent, done, waiting };
}

export async function buildScene() {
  await tools();
  await templates();
  const user = await weir.user("member", "acme", "operations");
  const monitor = await user.agent(
    "Status monitor",
    [call("check_status", "{{ input }}"), say("All services are up.")],
    {
      triggers: [{ kind: "schedule", cron: "0 9 * * 1-5", timezone: "Europe/London" }],
    },
  );
  await Promise.all(Array.from({ length: 24 }, (_, place) => user.run(monitor, { isDown: place % 7 === 0 })));
  await user.agent("Inventory sync", [waitFor("synced")], {
    triggers: [{ kind: "schedule", cron: "*/2 * * * * *", overlap: "skip" }],
  });
  const refund = await refunds(user);
  await user.run(
    await user.agent(
      "Invoice payer",
      [call("pay_invoice", { invoice: "INV-2291", amount: 1280 })],
      grant("pay_invoice", "auto_act_limited"),
    ),
  );
  await user.run(
    await user.agent("Purchasing", [{ id: "buy", type: "spawn", template: "buyer" }], withConsent("buyer")),
    {},
    "0s",
  );
  const research = { id: "research", type: "spawn", template: "researcher" };
  const delegation = { allowedChildTypes: ["researcher"] };
  const lead = await user.agent(
    "Market report",
    [{ id: "topics", type: "for_each", items: [1, 2], concurrency: 2, steps: [research] }],
    { delegation },
  );
  await user.run(lead, {}, "0s");
  const { workloadName: helpDesk } = await user.post("/spawn", { agentType: "help-desk" });
  await eventually(async () => (await user.get("/v1/events?type=schedule.missed")).length);
  return { user, ...refund, lead, helpDesk };
}
