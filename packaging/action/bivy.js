// Runs bivy, and shows what it says in the job's log and summary.
"use strict";
const { execFileSync, spawn, spawnSync } = require("node:child_process");
const { once } = require("node:events");
const { append, command, verbatim } = require("./runner");

/** @typedef {{status: number, stdout: string, summary: string[]}} Outcome */

/** @type {(log: string[], summary: string[], title: string) => void} */
function annotate(log, summary, title) {
  const cause = summary.map((line) => /^ +cause: +(.*)/.exec(line)?.[1]).find(Boolean);
  if (cause) return command("error", cause, { title });
  // A command that was refused has no summary, and names the file and line of each mistake.
  const errors = log.filter((line) => /^(error|bivy): /.test(line)).map((line) => line.replace(/^\w+: /, ""));
  for (const error of errors.length > 0 ? errors : ["it failed; see the log"]) {
    const [, file, line, text] = /^(.+?):(\d+):(?:\d+:)? (.*)/.exec(error) ?? [];
    command("error", text ?? error, file ? { title, file, line } : { title });
  }
}

/**
 * Runs a command that does work. Its log is folded, and its summary and errors are not.
 * @param {string[]} words
 * @returns {Promise<Outcome>}
 */
async function work(words) {
  const title = `bivy ${words[0]}`;
  const child = spawn("bivy", [...words, "--log-format=text"], { stdio: ["ignore", "pipe", "pipe"] });
  // The runner signals only this process when the job is cancelled.
  const forward = () => child.kill("SIGINT");
  process.on("SIGINT", forward).on("SIGTERM", forward);
  let stdout = "";
  let stderr = "";
  child.stdout.setEncoding("utf8").on("data", (text) => (stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => {
    stderr += text;
    process.stdout.write(text);
  });
  command("group", title);
  const [code] = await verbatim(() => once(child, "close"));
  command("endgroup");
  process.off("SIGINT", forward).off("SIGTERM", forward);

  const log = stderr.trimEnd().split("\n");
  const start = log.findLastIndex((line) => line.startsWith(`${title}: `));
  const summary = start < 0 ? [] : log.slice(start);
  await verbatim(() => summary.forEach((line) => console.log(line)));
  if (code !== 0) annotate(log, summary, title);
  return { status: code ?? 1, stdout, summary };
}

/** @type {(words: string[]) => any} */
const readJson = (words) =>
  JSON.parse(execFileSync("bivy", words, { encoding: "utf8", stdio: "pipe", maxBuffer: Infinity }));

/** @type {(words: string[]) => string} */
function timeline(words) {
  // The create and the destroy have sent their traces already.
  const env = { ...process.env, OTEL_SDK_DISABLED: "true" };
  return spawnSync("bivy", ["timeline", ...words], { encoding: "utf8", env }).stdout ?? "";
}

/** @type {(text: string) => void} */
function addToJobSummary(text) {
  // Each line of an indented block is text to Markdown, whatever it holds.
  append("GITHUB_STEP_SUMMARY", `### bivy\n\n${text.trim().replace(/^/gm, "    ")}\n`);
}

module.exports = { addToJobSummary, readJson, timeline, work };
