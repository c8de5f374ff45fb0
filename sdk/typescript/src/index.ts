/** A client for weir. `@weir/sdk/tools` serves functions as tools. */

export * from "./client.js";
export * from "./errors.js";
export * from "./launch.js";
export type * from "./models.js";
