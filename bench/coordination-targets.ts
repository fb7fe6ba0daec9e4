// Debounce, schedules made at run time, and signals. `npm run bench -- '^Coordination'` runs these rows alone.
import type { Target } from './targets.ts';

const contender = 'pg-runner';

function debounced(title: string, way: 'add' | 'add at once' | 'addMany', jobs: number): Target {
  return {
    title: `debounced adds, ${title}`,
    ours: { case: `debounced ${way}`, contender, jobs },
    against: { case: `jobKey ${way}`, contender: 'graphile-worker', jobs, title: "graphile-worker's `jobKey`" },
    atLeast: 2,
  };
}

const ROWS: Target[] = [
  debounced('one at a time', 'add', 4000),
  debounced('from 100 callers', 'add at once', 12_000),
  debounced('1,000 to a call', 'addMany', 60_000),
  {
    title: "an idle worker's processor, with 100,000 schedules",
    ours: { case: 'idle among schedules', contender, jobs: 100_000 },
    against: { case: 'idle among schedules', contender, jobs: 0, title: 'with none' },
    atMost: 1.2,
  },
  { title: '10,000 schedules due at once', ours: { case: 'tick together', contender, jobs: 10_000 }, atMost: 2000 },
  {
    title: 'signal to resumption, with 100,000 others waiting, p50',
    ours: { case: 'signal', contender, jobs: 100_000 },
    against: { case: 'latency', contender, jobs: 150, title: '`add` to start' },
    atMost: 2,
  },
];

export const COORDINATION_TARGETS = ROWS.map((row) => ({ ...row, title: `Coordination: ${row.title}` }));
