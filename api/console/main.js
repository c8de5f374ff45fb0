// Starts the console: signs in, and then keeps the screen in step with the address, the log and the clock.

import { segments } from "./core/address.js";
import { TOKEN_SLOT } from "./core/api.js";
import { layer } from "./core/dom.js";
import { stayLive } from "./core/live.js";
import { redraw, screen, visit } from "./core/screen.js";
import { leaveIfSignedOut, resumeSession, startSession, takeNotice } from "./core/session.js";
import { applyTheme } from "./core/theme.js";
import { listenForKeys } from "./keyboard.js";
import { drawSignIn } from "./pages/sign-in.js";
import { toast } from "./parts/toast.js";
import { makePage } from "./sections.js";
import { drawShell } from "./shell.js";

/** The code of the sign-in link that the address holds, if it is one. */
const linkCode = () => (segments()[0] === "sign-in" ? segments()[1] : undefined);

/** @param {Element} root */
function open(root) {
  screen.paint = () => drawShell(root);
  addEventListener("hashchange", () => visit(makePage));
  visit(makePage);
  listenForKeys();
  stayLive();
  let seconds = 0;
  setInterval(() => {
    if (document.hidden) return;
    const every = screen.wanted?.page.reloadsEverySeconds;
    if (every && ++seconds % every === 0 && screen.connection === "live") screen.wanted?.reload();
    redraw();
  }, 1_000);
}

async function start() {
  applyTheme();
  addEventListener("hashchange", () => linkCode() && location.reload());
  addEventListener("storage", ({ key }) => (key === TOKEN_SLOT ? location.reload() : applyTheme()));
  const [root, code] = [layer("div"), linkCode()];
  let notice = takeNotice();
  if (code) {
    history.replaceState(null, "", "#/");
    await startSession(code).catch((problem) => (notice = problem.message));
  }
  const isSignedIn = await resumeSession().catch((problem) => {
    leaveIfSignedOut(problem);
    notice = problem.message;
  });
  if (!isSignedIn) return drawSignIn(root, notice);
  open(root);
  if (notice) toast(notice);
}

start();
