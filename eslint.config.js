import js from "@eslint/js";
import globals from "globals";

const [CONSOLE, TESTS] = ["api/console/**/*.js", "cli/tests/console/**/*.js"];

export default [
  { ignores: ["target/", "sdk/", "bench/"] },
  { ...js.configs.recommended, files: [CONSOLE, TESTS] },
  {
    files: [CONSOLE, TESTS],
    languageOptions: { globals: globals.browser },
    rules: { eqeqeq: "error", "prefer-const": "error" },
  },
  { files: [TESTS], languageOptions: { globals: globals.node } },
];
