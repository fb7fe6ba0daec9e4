// Jobs that share a child. `npm run bench -- '^Shared'` runs these rows alone. Peers run them in their own process.
import type { Measurement } from './cases/index.ts';
import type { ContenderName } from './contenders/index.ts';
import type { Target } from './targets.ts';

const IN_FLIGHT = 2000;
const CALLS = 5000;

function waiting(contender: ContenderName, wait: number, jobs: number): Measurement {
  return { case: 'drain', contender, jobs, load: { wait, concurrency: IN_FLIGHT } };
}

function calling(contender: ContenderName, figure: string, title?: string): Measurement & { title?: string } {
  return { case: 'calls in flight', contender, jobs: CALLS * 3, load: { concurrency: CALLS }, figure, title };
}

function inserting(contender: ContenderName, concurrency: number): Measurement {
  return { case: 'insert in batches', contender, jobs: 200_000, load: { concurrency } };
}

const slow = waiting('pg-runner, perChild', 100, 150_000);
const slowTitle = '2,000 in flight, 100 ms each';
const callsTitle = '5,000 HTTP calls of 2 s';

const ROWS: Target[] = [
  { title: slowTitle, ours: slow, atLeast: 18_000 },
  { title: slowTitle, ours: slow, against: waiting('BullMQ, Postgres', 100, 15_000), atLeast: 5 },
  {
    title: '2,000 in flight, 20 ms each',
    ours: waiting('pg-runner, perChild', 20, 200_000),
    // Its usual local queue of 500 is faster here than one that is larger than the concurrency.
    against: waiting('graphile-worker tuned', 20, 200_000),
    atLeast: 1,
  },
  { title: `${callsTitle}: the most in flight`, ours: calling('pg-runner, calling', 'calls'), atLeast: CALLS },
  ...(['graphile-worker tuned, in flight', 'BullMQ, Postgres', 'pg-boss, in flight'] as const).map((peer) => ({
    title: `${callsTitle}: memory`,
    ours: calling('pg-runner, calling', 'memory'),
    against: calling(peer, 'allowance', `1.5x ${peer}, plus 100 MB`),
    atMost: 1,
  })),
  {
    title: 'one crash among 500 jobs of 100 ms, until the others have completed',
    ours: {
      case: 'around a crash',
      contender: 'pg-runner, perChild',
      jobs: 500,
      load: { wait: 100, concurrency: 500 * 8, trouble: { every: 500, ends: 'crash' } },
    },
    atMost: 3000,
  },
  {
    title: 'one job in 10,000 hangs',
    ours: { ...slow, case: 'drain around hangs', load: { ...slow.load, trouble: { every: 10_000, ends: 'hang' } } },
    against: { ...slow, title: 'with none' },
    atLeast: 0.7,
  },
  {
    title: 'rows inserted in batches',
    ours: inserting('pg-runner, inserting', 10_000),
    against: inserting('pg-boss, inserting', 2),
    atLeast: 2,
  },
];

export const SHARED_TARGETS = ROWS.map((row) => ({ ...row, title: `Shared: ${row.title}` }));
