// One agent of the gallery: its parameters, a dry run, installing it, and a test run of what was installed.

import { amend, query } from "../core/address.js";
import { get, path, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence, words } from "../core/format.js";
import { typedJson } from "../core/json.js";
import { redraw } from "../core/screen.js";
import { isAdmin, mayAct, me } from "../core/session.js";
import { actions, agentLink, card, empty, heading, muted, notice, padded, tag } from "../parts/basics.js";
import { Submission, choiceField, paragraphField, textField } from "../parts/form.js";
import { predictionView, testRun, testRunFields } from "../parts/trials.js";
import { value } from "../parts/value.js";

/** Any other parameter is typed as JSON. @param {Parameter} parameter */
const isText = ({ type }) => [type].flat().includes("string");

/** The API describes these only by the field of the IR that each stands for. @type {Record<string, string>} */
const HINTS = {
  name: "",
  persona: "What the model is told about its role.",
  filter: 'Which messages it looks at, such as `{"senders": ["ceo"]}`.',
  cron: "When it runs: minute, hour, day, month and weekday.",
  timezone: "An IANA time zone, such as `Europe/London`.",
};

/** @param {[string, Parameter]} entry */
function parameterField([name, parameter]) {
  const [label, field, hint] = [sentence(words(name)), `params.${name}`, HINTS[name] ?? parameter.description];
  const given = parameter.default ?? null;
  if ([parameter.type].flat().includes("boolean")) {
    const usual = given === null ? "Default" : `Default (${given ? "yes" : "no"})`;
    return choiceField(
      label,
      field,
      [
        ["", usual],
        ["true", "Yes"],
        ["false", "No"],
      ],
      hint,
    );
  }
  const text = given === null ? "" : isText(parameter) ? String(given) : JSON.stringify(given);
  if (name === "persona" || text.includes("\n")) return paragraphField(label, field, text, hint);
  return textField(label, field, { value: text, hint, class: !isText(parameter) && "mono" });
}

/** An empty field keeps its default. @param {Curated} curated @param {import("../parts/form.js").Values} values */
function readParameters(curated, values) {
  const entries = Object.entries(curated.params.properties).map(([name, parameter]) => {
    const text = values[`params.${name}`].trim();
    return [name, isText(parameter) ? text || undefined : typedJson(sentence(words(name)), text)];
  });
  return Object.fromEntries(entries);
}

/** @param {string[]} segments @returns {Page<Curated>} */
export function curatedPage([id]) {
  const [setup, test] = [new Submission(redraw), new Submission(redraw)];
  /** @type {{curated?: Curated, prediction?: Prediction, tested?: Child}} */
  const known = {};

  /** @param {Curated} curated */
  function setupForm(curated) {
    const onsubmit = setup.handler(async (values, once) => {
      const [params, headers] = [
        readParameters(curated, values),
        { "x-tenant-id": values.tenant?.trim() || me.tenant_id },
      ];
      known.prediction = await post("/v1/agents/dry-run", { template: id, params }, headers);
      if (values.choice !== "install") return;
      known.tested = null;
      amend({
        agent: (await post("/v1/agents/from-template", { template_id: id, params }, { ...headers, ...once })).id,
      });
    });
    const buttons = [
      setup.button("Dry run"),
      setup.button(query("agent") ? "Install another" : "Install", "primary", "install"),
    ];
    return h(
      "form.padded",
      { onsubmit },
      Object.entries(curated.params.properties).map(parameterField),
      isAdmin() && textField("Tenant", "tenant", { value: me.tenant_id }),
      setup.trouble(),
      actions(mayAct() ? buttons : muted("A viewer cannot install or try agents.")),
    );
  }

  function testForm() {
    const agent = query("agent");
    if (!agent) return empty("Install it first", "A test run makes its reads, and only proposes its writes.");
    const onsubmit = test.handler(async (values, once) => (known.tested = await testRun(agent, values, once)));
    return h(
      "form.padded",
      { onsubmit },
      notice("good", ["Installed as ", agentLink(agent), "."]),
      testRunFields(),
      actions(test.button("Test run", "primary")),
      test.trouble(),
      h("div.stack", { role: "status" }, known.tested),
    );
  }

  return {
    title: (curated) => curated.title,
    load: async () => (known.curated ??= await get(path`/v1/agent-templates/${id}`)),
    view(curated) {
      const unasked = empty(
        "Not asked yet",
        "A dry run shows each call and what the gate would decide. It changes nothing.",
      );
      return [
        heading({
          title: curated.title,
          within: ["Gallery", "#/gallery"],
          badges: tag(curated.category),
          about: curated.description,
        }),
        h(
          "div.halves",
          null,
          card("Parameters", setupForm(curated)),
          h(
            "div.stack",
            null,
            card("What it would do", known.prediction ? padded(predictionView(known.prediction)) : unasked),
            card("Test", testForm()),
          ),
        ),
        card("Program", padded(value(curated.ir))),
      ];
    },
  };
}
