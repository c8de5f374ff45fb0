/** Which server to talk to, and as whom. */

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

import { camelCase } from "./casing.js";
import { WeirError } from "./errors.js";

export interface Connection {
  url: string;
  apiKey: string;
  natsUrl?: string;
}

export function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

/** The arguments, else the environment, else the server that runs on this machine. */
export function find(url = variable("WEIR_URL"), apiKey = variable("WEIR_API_KEY")): Connection {
  if (url) {
    // The local server's key is never sent to an address that it did not come with.
    if (!apiKey) throw new WeirError(`${url} needs a key: pass \`apiKey\`, or set WEIR_API_KEY`);
    return { url, apiKey };
  }
  const dataHome = variable("XDG_DATA_HOME") ?? join(homedir(), ".local", "share");
  const file = join(variable("WEIR_DATA") ?? join(dataHome, "weir"), "connection.json");
  try {
    const local = camelCase<Connection>(JSON.parse(readFileSync(file, "utf8")));
    return { ...local, apiKey: apiKey || local.apiKey };
  } catch (cause) {
    const remedy = "Start `weir serve`, or set WEIR_URL and WEIR_API_KEY";
    throw new WeirError(`cannot find a server by ${file}: ${String(cause)}. ${remedy}`, { cause });
  }
}
