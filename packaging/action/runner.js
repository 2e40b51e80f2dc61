// How an action speaks to GitHub's runner: variables in, commands and files out.
"use strict";
const crypto = require("node:crypto");
const fs = require("node:fs");

/** @type {(name: string) => string} */
const input = (name) => (process.env[`INPUT_${name.toUpperCase()}`] ?? "").trim();

/** @type {(name: string) => string[]} */
const inputLines = (name) => input(name).split("\n").map((line) => line.trim()).filter(Boolean);

/**
 * Prints a workflow command. Its text stays text, whatever characters it has.
 * @param {string} name
 * @param {string} [text]
 * @param {Record<string, string>} [properties]
 */
function command(name, text = "", properties = {}) {
  const pairs = Object.entries(properties).map(
    ([key, value]) => `${key}=${value.replace(/[%\r\n:,]/g, encodeURIComponent)}`,
  );
  const head = [name, pairs.join(",")].filter(Boolean).join(" ");
  process.stdout.write(`::${head}::${text.replace(/[%\r\n]/g, encodeURIComponent)}\n`);
}

/**
 * Runs `work` while the runner ignores commands, so that what a hook prints cannot be one.
 * @template T
 * @param {() => Promise<T> | T} work
 * @returns {Promise<T>}
 */
async function verbatim(work) {
  const token = crypto.randomUUID();
  command("stop-commands", token);
  try {
    return await work();
  } finally {
    command(token);
  }
}

/** @type {(file: string, text: string) => void} */
const append = (file, text) => fs.appendFileSync(process.env[file] ?? "", text);

/** @type {(file: string) => (name: string, value: string) => void} */
const setterFor = (file) => (name, value) => {
  const end = crypto.randomUUID();
  append(file, `${name}<<${end}\n${value}\n${end}\n`);
};

/** @type {(step: () => Promise<number>) => void} */
function exitWith(step) {
  step().then(
    (status) => (process.exitCode = status),
    (error) => {
      command("error", [error.message, error.cause?.message].filter(Boolean).join(": "), { title: "bivy" });
      process.exitCode = 1;
    },
  );
}

module.exports = {
  append,
  command,
  exitWith,
  exportVariable: setterFor("GITHUB_ENV"),
  input,
  inputLines,
  saveState: setterFor("GITHUB_STATE"),
  setOutput: setterFor("GITHUB_OUTPUT"),
  verbatim,
};
