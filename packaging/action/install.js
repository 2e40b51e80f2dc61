// Puts bivy on the PATH, for this step and the later ones.
"use strict";
const { execFileSync, spawnSync } = require("node:child_process");
const crypto = require("node:crypto");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { append, input } = require("./runner");

/** @type {(url: string) => Promise<Buffer>} */
async function download(url) {
  const reply = await fetch(url);
  if (!reply.ok) throw new Error(`cannot download ${url}: HTTP ${reply.status}`);
  return Buffer.from(await reply.arrayBuffer());
}

/** @type {() => string} */
function releaseUrl() {
  const { GITHUB_SERVER_URL, GITHUB_ACTION_REPOSITORY, GITHUB_ACTION_REF = "" } = process.env;
  const version = input("version") || GITHUB_ACTION_REF;
  if (!GITHUB_ACTION_REPOSITORY || !/^v\d+\.\d+\.\d+[\w.-]*$/.test(version)) {
    throw new Error("no release to install: pin the action to a tag such as v0.2.0, or set version or download-url");
  }
  return `${GITHUB_SERVER_URL}/${GITHUB_ACTION_REPOSITORY}/releases/download/${version}`;
}

/** @type {(folder: string) => Promise<void>} */
async function install(folder) {
  const chosen = input("version") || input("download-url");
  if (!chosen && spawnSync("bivy", ["--version"]).status === 0) return;
  if (os.platform() !== "linux") throw new Error("bivy runs on Linux only");

  const base = input("download-url").replace(/\/+$/, "") || releaseUrl();
  const name = `bivy-linux-${os.machine()}.tar.gz`;
  const [archive, sums] = await Promise.all([name, "SHA256SUMS"].map((file) => download(`${base}/${file}`)));
  const digest = crypto.createHash("sha256").update(archive).digest("hex");
  if (!sums.toString().split("\n").includes(`${digest}  ${name}`)) {
    throw new Error(`${name} does not have the checksum that SHA256SUMS gives`);
  }
  fs.writeFileSync(path.join(folder, name), archive);
  execFileSync("tar", ["-xzf", name], { cwd: folder });
  const programs = path.join(folder, "bivy", "bin");
  process.env.PATH = `${programs}:${process.env.PATH}`;
  append("GITHUB_PATH", `${programs}\n`);
}

module.exports = { install };
