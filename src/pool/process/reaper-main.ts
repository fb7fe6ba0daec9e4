// Outlives a worker by a moment, to kill its children and remove its scratch folder. A child cannot do that itself
// from a busy loop, and a worker cannot after SIGKILL. Its stdin says which children exist, and ends with the worker.
import { createInterface } from 'node:readline';
import { removeFolder } from './remove-folder.ts';
import { ProcessTrees, type Tree } from './trees.ts';

const scratch = process.argv.at(-1) as string;
const forest = new ProcessTrees();
const { trees } = forest;

process.title = 'pg-runner reaper';
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => {});
process.stdout.on('error', () => {}).write('running');

createInterface({ input: process.stdin })
  .on('line', (line) => {
    const change = JSON.parse(line) as Tree | number;
    if (typeof change === 'number') trees.delete(change);
    else trees.set(change.pid, change);
  })
  .on('close', async () => {
    await Promise.all([...trees.values()].map((tree) => forest.kill(tree)));
    await removeFolder(scratch);
  });
