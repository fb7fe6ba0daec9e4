import { appendFileSync } from 'node:fs';
import { task } from 'pg-runner';

export default task({
  maxAttempts: 1,
  run({ notes }: { notes: string }) {
    appendFileSync(notes, `${process.pid} ${Number(process.hrtime.bigint()) / 1e6}\n`);
    for (;;);
  },
});
