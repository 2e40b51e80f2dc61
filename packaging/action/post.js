// The action's post step: it destroys the environment, however the job has ended.
"use strict";
const { addToJobSummary, timeline, work } = require("./bivy");
const { exitWith } = require("./runner");

exitWith(async () => {
  if (!process.env.STATE_environment) return 0;
  /** @type {{destroy: string[], timeline: string[], summary: string[]}} */
  const saved = JSON.parse(process.env.STATE_environment);
  const { status, summary } = await work(["destroy", ...saved.destroy, "--ignore-not-found"]);
  // The advice of the create is out of date by now.
  const created = saved.summary.filter((line) => !/^ +(next|expires|left):/.test(line));
  addToJobSummary([...created, ...summary, "", timeline(saved.timeline)].join("\n"));
  return status === 0 ? 0 : 1;
});
