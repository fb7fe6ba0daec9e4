// The reaper process. When the worker exits, it kills the worker's children and removes its scratch folder. A child in
// a busy loop cannot do that itself, and neither can a worker after SIGKILL. The worker lists its children on the
// reaper's stdin, which closes when the worker dies.
import { createInterface } from 'node:readline';
import { removeFolder } from './remove-folder.ts';
import { ProcessTrees, type Tree } from './trees.ts';

const scratch = process.argv.at(-1) as string;
const processTrees = new ProcessTrees();
const { trees } = processTrees;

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
    await Promise.all([...trees.values()].map((tree) => processTrees.kill(tree)));
    await removeFolder(scratch);
  });
