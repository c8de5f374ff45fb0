// JSON that keeps its long integers, such as the id in a call that a person approves or edits.

/** @param {string} text @returns {any} */
export function parseJson(text) {
  return /\d{16}/.test(text) ? JSON.parse(text, keepDigits) : JSON.parse(text);
}

/** @param {string} _key @param {unknown} value @param {{source?: string}} [context] */
function keepDigits(_key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context ? Reflect.get(JSON, "rawJSON")(context.source) : value;
}

/** @param {unknown} value */
export function indented(value) {
  return JSON.stringify(value ?? null, null, 2);
}

/** Reads what a person typed; nothing is `undefined`. @param {string} label @param {string} text */
export function typedJson(label, text) {
  try {
    return text.trim() ? parseJson(text.trim()) : undefined;
  } catch (cause) {
    throw new Error(`${label} is not JSON: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}

/** The address of a value that was too large to send along. @param {any} value @returns {string | null} */
export function linkOf(value) {
  const isLink = typeof value?.bytes === "number" && /^\/v1\/objects\/[\w-]+\/[\w-]+$/.test(value.$link);
  return isLink && Object.keys(value).length === 2 ? value.$link : null;
}
