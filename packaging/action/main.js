// The action's step: it installs bivy, creates or claims, and exports the outputs.
"use strict";
const crypto = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");
const { readJson, work } = require("./bivy");
const { install } = require("./install");
const { command, exitWith, exportVariable, input, inputLines, saveState, setOutput } = require("./runner");

/** @typedef {{namespace: string, names: string[]}} Environment */

const REFUSED = 2;

/** `bivy exec` runs this. The kubeconfigs go with it, so it reads them too. */
const PRINT_VARIABLES = `
  const files = process.env.KUBECONFIG === process.argv[1] ? [] : process.env.KUBECONFIG?.split(":") ?? [];
  const kubeconfigs = files.map((file) => require("node:fs").readFileSync(file, "utf8"));
  console.log(JSON.stringify({ variables: process.env, kubeconfigs }));`;

/** @type {(flag: string, name: string) => string[]} */
const flagsFor = (flag, name) => inputLines(name).map((value) => `${flag}=${value}`);

/** @type {() => string[]} */
const commonFlags = () => [
  ...flagsFor("--label", "labels"),
  ...flagsFor("--ttl", "ttl"),
  ...flagsFor("--timeout", "timeout"),
  "--output=json",
];

/** @type {(destroy: string[], timeline: string[], summary?: string[]) => void} */
const leaveForPost = (destroy, timeline, summary = []) =>
  saveState("environment", JSON.stringify({ destroy, timeline, summary }));

/** @type {() => Promise<Environment | undefined>} */
async function create() {
  const files = [...flagsFor("--file", "file"), ...flagsFor("--var", "vars")];
  const given = process.env.BIVY_NAMESPACE;
  const scope = `--namespace=${given || `ci-${crypto.randomBytes(6).toString("hex")}`}`;
  // Others may use a namespace that the job was given.
  const destroy = [scope, ...(given ? files : ["--all"])];

  // This comes first, so that a create that is killed is cleaned up too.
  leaveForPost(destroy, [scope]);
  const { status, stdout, summary } = await work(["create", scope, ...files, ...commonFlags()]);
  if (status === REFUSED) saveState("environment", "");
  /** @type {{metadata?: {namespace: string, name: string}}[]} */
  const documents = JSON.parse(stdout || "[]");
  const resources = documents.flatMap(({ metadata }) => metadata ?? []);
  if (resources.length < documents.length) {
    saveState("environment", "");
    throw new Error("file has a pool, which outlives the job; claim from it with the input pool");
  }
  if (resources.length === 0) return undefined;
  const names = resources.map(({ namespace, name }) => `${namespace}/${name}`);
  leaveForPost(destroy, names, summary);
  return status === 0 ? { namespace: resources[0].namespace, names } : undefined;
}

/** @type {() => Promise<Environment | undefined>} */
async function claim() {
  const { status, stdout, summary } = await work(["claim", input("pool"), ...commonFlags()]);
  if (status !== 0) return undefined;
  const { namespace, outputs } = JSON.parse(stdout);
  leaveForPost(["--all", `--namespace=${namespace}`], [`--namespace=${namespace}`], summary);
  return { namespace, names: Object.keys(outputs).map((name) => `${namespace}/${name}`) };
}

/** @type {(value: unknown) => void} */
function mask(value) {
  if (value === null || value === "") return;
  command("add-mask", typeof value === "string" ? value : JSON.stringify(value));
  if (typeof value === "object") Object.values(value).forEach(mask);
}

/** @type {(environment: Environment, folder: string) => void} */
function exportOutputs({ namespace, names }, folder) {
  const scope = `--namespace=${namespace}`;
  /** @type {Record<string, object>} */
  const plain = {};
  for (const name of names) {
    const shown = (plain[path.basename(name)] = readJson(["outputs", name, "--output=json"]));
    const all = readJson(["outputs", name, "--output=json", "--show-secrets"]);
    for (const [key, value] of Object.entries(all)) {
      if (!(key in shown)) mask(value);
    }
  }
  const printer = [process.execPath, "-e", PRINT_VARIABLES, "--", process.env.KUBECONFIG ?? ""];
  const { variables, kubeconfigs } = readJson(["exec", scope, ...names.map((name) => path.basename(name)), "--", ...printer]);
  for (const [name, value] of Object.entries(variables)) {
    if (name.startsWith("BIVY_") && value !== process.env[name]) exportVariable(name, value);
  }
  const files = kubeconfigs.map((/** @type {string} */ text, /** @type {number} */ index) => {
    const file = path.join(folder, `kubeconfig-${index}`);
    fs.writeFileSync(file, text, { mode: 0o600 });
    return file;
  });
  if (files.length > 0) exportVariable("KUBECONFIG", files.join(":"));
  setOutput("namespace", namespace);
  setOutput("outputs", JSON.stringify(plain));
}

exitWith(async () => {
  if (input("file") && input("pool")) throw new Error("give file or pool, not both");
  const folder = fs.mkdtempSync(path.join(process.env.RUNNER_TEMP ?? "", "bivy-"));
  await install(folder);
  if (!input("file") && !input("pool")) return 0;

  process.env.BIVY_ARTIFACTS ||= path.join(folder, "artifacts");
  fs.mkdirSync(process.env.BIVY_ARTIFACTS, { recursive: true });
  exportVariable("BIVY_ARTIFACTS", process.env.BIVY_ARTIFACTS);
  setOutput("artifacts", process.env.BIVY_ARTIFACTS);
  const environment = await (input("pool") ? claim() : create());
  if (!environment) return 1;
  exportOutputs(environment, folder);
  return 0;
});
