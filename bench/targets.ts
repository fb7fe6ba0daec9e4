import type { Measurement } from './cases/index.ts';

/** Ours against another measurement, which it should beat by `times`, or against a figure it should stay `under`. */
export type Target = { title: string; ours: Measurement } & (
  | { against: Measurement; times: number }
  | { under: number }
);

const plain: Measurement = { case: 'drain', contender: 'pg-runner', jobs: 30_000 };
const rerunnable: Measurement = { case: 'drain', contender: 'pg-runner, retryOnCrash', jobs: 200_000 };

export const TARGETS: Target[] = [
  { title: 'Default options', ours: plain, against: { ...plain, contender: 'BullMQ sandboxed, Postgres' }, times: 4 },
  { title: 'Default options', ours: plain, against: { ...plain, contender: 'graphile-worker' }, times: 2 },
  {
    title: '`retryOnCrash`',
    ours: rerunnable,
    against: { case: 'drain', contender: 'BullMQ sandboxed, Redis', jobs: 50_000 },
    times: 8,
  },
  {
    title: '`retryOnCrash`',
    ours: rerunnable,
    against: { ...rerunnable, contender: 'graphile-worker tuned' },
    times: 1,
  },
  {
    title: '`addMany`',
    ours: { ...rerunnable, case: 'enqueue' },
    against: { ...rerunnable, case: 'enqueue', contender: 'graphile-worker tuned' },
    times: 2,
  },
  {
    title: 'Enqueue to start, p50',
    ours: { case: 'latency', contender: 'pg-runner', jobs: 300 },
    against: { case: 'latency', contender: 'graphile-worker', jobs: 300 },
    times: 1,
  },
  { title: "Worker's peak memory", ours: { ...rerunnable, case: 'worker memory', jobs: 1_000_000 }, under: 200 },
  { title: 'Idle child, above a bare Node', ours: { ...plain, case: 'child memory', jobs: 100 }, under: 15 },
];
