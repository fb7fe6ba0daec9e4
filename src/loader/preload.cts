// Node runs this first in each child, and so in each thread and fork that a task starts. It gives those the task's hooks.
const builds = process.env.PG_RUNNER_BUILDS;
if (builds) {
  const { isMainThread, parentPort } = require('node:worker_threads');
  // Only the hooks' own thread has neither.
  if (isMainThread || parentPort) for (const folder of JSON.parse(builds)) require('./bundle.cjs').useBuilds(folder);
}
