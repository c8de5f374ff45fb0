// Who is signed in. The browser keeps a session's token, and never a key. Any change of session loads the console
// anew, so nothing of one user's is left for the next.

import { TOKEN_SLOT, get, post, request } from "./api.js";

const NOTICE_SLOT = "weir.notice";

/** @type {Identity} */
export const me = { role: "viewer", tenant_id: "", user_id: null };

export const isAdmin = () => me.role === "admin";
export const mayAct = () => me.role !== "viewer";
/** Approvals, unknown outcomes and logs are for the agent's own user. @param {Agent} agent */
export const hasSayOver = (agent) => isAdmin() || (mayAct() && agent.user_id === me.user_id);

/** @param {string} secret A key, or the code of a sign-in link. */
export async function startSession(secret) {
  if (!/^[!-~]+$/.test(secret)) throw new Error("a key has only printable ASCII characters, and no spaces");
  const { token } = await post("/v1/sessions", {}, { authorization: `Bearer ${secret}` });
  localStorage.setItem(TOKEN_SLOT, token);
}

/** Says whether there is a session. */
export async function resumeSession() {
  if (!localStorage.getItem(TOKEN_SLOT)) return false;
  Object.assign(me, await get("/v1/whoami"));
  return true;
}

/** @param {string} notice */
function leave(notice) {
  localStorage.removeItem(TOKEN_SLOT);
  sessionStorage.setItem(NOTICE_SLOT, notice);
  location.reload();
}

export async function signOut() {
  await request("DELETE", "/v1/sessions/current");
  leave("");
}

/** @param {import("./api.js").Problem} problem */
export function leaveIfSignedOut(problem) {
  if (problem.status === 401 && localStorage.getItem(TOKEN_SLOT)) leave("Your session has ended. Sign in again.");
}

/** Why the last session ended, once. */
export function takeNotice() {
  const notice = sessionStorage.getItem(NOTICE_SLOT);
  sessionStorage.removeItem(NOTICE_SLOT);
  return notice;
}
