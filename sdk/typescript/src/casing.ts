/** The only keys whose values are weir's own too. Under any other, keys may be a user's. */
const NESTED = new Set(["steps", "waiting_for"]);

const spellings = new Map<string, string>();

/** One of weir's objects, with its keys in camelCase. */
export function camelCase<T>(answer: unknown): T {
  const renamed: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(answer as object)) {
    let spelling = spellings.get(key);
    if (spelling === undefined) {
      spelling = key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
      spellings.set(key, spelling);
    }
    renamed[spelling] = NESTED.has(key) ? (value as unknown[]).map(camelCase) : value;
  }
  return renamed as T;
}
