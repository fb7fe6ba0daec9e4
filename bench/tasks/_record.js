// The whole body of every contender's task: it notes that job `n` has started, then does what its payload says.
// The notes go to a file in batches.
import { appendFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { spin as burn } from './_spin.js';

const file = join(process.env.BENCH_NOTES, `${process.pid}.notes`);
const hung = join(process.env.BENCH_NOTES, 'hung');
let notes = [];

function flush() {
  if (notes.length > 0) appendFileSync(file, `${notes.join('\n')}\n`);
  notes = [];
}

/** The first note of each batch, and the note of a job marked `timed` or `last`, carry the time. */
export function record({ n, timed, last, hangsOnce, spin, wait, logs, rows, ends }) {
  if (hangsOnce && !existsSync(hung)) return new Promise(() => appendFileSync(hung, `${process.pid}`));
  const first = notes.length === 0;
  notes.push(first || timed || last ? `${n} ${process.hrtime.bigint()}` : n);
  if (first) setTimeout(flush, 100);
  if (last) appendFileSync(join(process.env.BENCH_NOTES, 'last'), '');
  // A child that has grown may be replaced after any job, with its notes.
  if (ends === 'crash' || rows?.length > 1000) flush();
  if (ends === 'crash') process.kill(process.pid, 'SIGKILL');
  if (ends === 'hang') return new Promise(() => {});
  if (ends === 'error') throw new Error('the upstream service answered 503');
  if (logs) console.log('handling job', n);
  if (spin) return burn(spin);
  return wait ? sleep(wait) : rows;
}
