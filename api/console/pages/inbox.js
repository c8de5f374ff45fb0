import { query } from "../core/address.js";
import { list, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { linkOf } from "../core/json.js";
import { actions, agentLink, code, empty, failure, heading, muted, prose, tag, when } from "../parts/basics.js";
import { approvalButtons, consentButtons, consentTerms, draftButtons, resolveButton } from "../parts/decisions.js";
import { pager } from "../parts/table.js";
import { literal } from "../parts/value.js";

/** @param {PendingItem} item @returns {{label: string, title: Child, call?: Call, detail?: Child, buttons: Child}} */
function describe(item) {
  const agent = item.agent_id && agentLink(item.agent_id, item.agent_name ?? item.agent_id);
  switch (item.kind) {
    case "approval": {
      const call = item.approval;
      const detail = h("p.muted", null, prose(sentence(call.reason)), ". Expires ", when(call.expires_at), ".");
      return {
        label: "Approval",
        title: [agent, " asks to call ", code(call.tool)],
        call,
        detail,
        buttons: approvalButtons(call.id),
      };
    }
    case "draft":
      return {
        label: "Draft",
        title: [agent, " drafted a call to ", code(item.draft.tool)],
        call: item.draft,
        buttons: draftButtons(item.draft),
      };
    case "consent": {
      const { consent } = item;
      const title = [agent, " asks to spawn ", code(consent.child_type)];
      return { label: "Consent", title, detail: consentTerms(consent), buttons: consentButtons(consent) };
    }
    case "resolution": {
      const call = item.resolution;
      const title = [agent, " may or may not have ", call.tool ? ["called ", code(call.tool)] : "been launched"];
      return {
        label: "Unknown outcome",
        title,
        call,
        detail: failure(call.error),
        buttons: resolveButton(call.run_id, call.step),
      };
    }
  }
}

/** @param {PendingItem} item */
function entry(item) {
  const { label, title, call, detail, buttons } = describe(item);
  return h(
    "article.card.question",
    { key: item.id, "data-row": true, tabindex: -1, "aria-label": label },
    h("div.question-head", null, tag(item.kind, label), h("h2", null, title), muted(when(item.since))),
    call?.tool && literal(call.args),
    linkOf(call?.args) &&
      h(
        "p.muted",
        null,
        "A list has a link in place of large arguments. Approving, sending and the run show them whole.",
      ),
    detail,
    h(
      "div.question-foot",
      null,
      call && h("a", { href: path`#/runs/${call.run_id}?step=${call.step}` }, "Open the run"),
      actions(item.may_decide ? buttons : muted("Its own user or an admin decides.")),
    ),
  );
}

/** @returns {Page<Listing<PendingItem>>} */
export function inboxPage() {
  return {
    title: () => "Inbox",
    load: () => list("/v1/pending", { after: query("after"), limit: 25 }),
    view: (pending) => [
      heading({ title: "Inbox", about: "Approvals, drafts, consents and unknown outcomes that wait for a person." }),
      h(
        "div.stack.narrow",
        null,
        pending.items.length ? pending.items.map(entry) : h("div.card", null, empty("Nothing waits for you")),
      ),
      pager(pending),
    ],
  };
}
