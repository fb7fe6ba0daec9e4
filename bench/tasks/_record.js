// The whole body of every contender's task: it notes that job `n` has started. The notes go to a file in batches.
import { appendFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';

const file = join(process.env.BENCH_NOTES, `${process.pid}.notes`);
const hung = join(process.env.BENCH_NOTES, 'hung');
let notes = [];

function flush() {
  if (notes.length > 0) appendFileSync(file, `${notes.join('\n')}\n`);
  notes = [];
}

/** The first note of each batch, and the note of a job marked `timed`, carry the time. */
export function record({ n, timed, last, hangsOnce }) {
  if (hangsOnce && !existsSync(hung)) return new Promise(() => appendFileSync(hung, `${process.pid}`));
  const first = notes.length === 0;
  notes.push(first || timed ? `${n} ${process.hrtime.bigint()}` : n);
  if (first) setTimeout(flush, 100);
  if (last) appendFileSync(join(process.env.BENCH_NOTES, 'last'), '');
}
