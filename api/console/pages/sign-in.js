import { draw, h } from "../core/dom.js";
import { startSession } from "../core/session.js";
import { code } from "../parts/basics.js";
import { Submission, textField } from "../parts/form.js";

/** The address is left as it is, so that a deep link is followed once there is a session. @param {Element} root @param {string | null} notice */
export function drawSignIn(root, notice) {
  const submission = new Submission(paint);
  submission.problem = notice ? new Error(notice) : null;
  const onsubmit = submission.handler(async ({ key }) => {
    await startSession(key.trim()).catch((problem) => {
      throw problem.status === 401 ? new Error("this server does not know that key") : problem;
    });
    location.reload();
  });

  function paint() {
    const form = h(
      "form.card.stack",
      { onsubmit },
      h("img", { src: "console/logo.svg", alt: "" }),
      h("h1", null, "Sign in to weir"),
      textField("API key", "key", { type: "password", required: true, autofocus: true }),
      submission.trouble(),
      submission.button("Sign in", "primary"),
      h("p.muted", null, "Or run ", code("weir console"), " for a sign-in link."),
    );
    draw(root, h("main.sign-in", null, form));
  }

  document.title = "Sign in · weir";
  paint();
}
