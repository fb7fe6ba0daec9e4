import type { Measurement } from './cases/index.ts';

/** Our figure over another should be `atLeast` or `atMost` so much. With no other, the bound is on the figure itself. */
export type Target = { title: string; ours: Measurement; against?: Measurement & { title?: string } } & (
  | { atLeast: number }
  | { atMost: number }
);

const plain: Measurement = { case: 'drain', contender: 'pg-runner', jobs: 30_000 };
const rerunnable: Measurement = { case: 'drain', contender: 'pg-runner, retryOnCrash', jobs: 200_000 };
const own = (name: Measurement['case'], jobs: number): Measurement => ({ case: name, contender: 'pg-runner', jobs });

export const TARGETS: Target[] = [
  { title: 'Default options', ours: plain, against: { ...plain, contender: 'BullMQ sandboxed, Postgres' }, atLeast: 4 },
  { title: 'Default options', ours: plain, against: { ...plain, contender: 'graphile-worker' }, atLeast: 2 },
  {
    title: '`retryOnCrash`',
    ours: rerunnable,
    against: { case: 'drain', contender: 'BullMQ sandboxed, Redis', jobs: 50_000 },
    atLeast: 8,
  },
  {
    title: '`retryOnCrash`',
    ours: rerunnable,
    against: { ...rerunnable, contender: 'graphile-worker tuned' },
    atLeast: 1,
  },
  {
    title: '`addMany`',
    ours: { ...rerunnable, case: 'enqueue' },
    against: { ...rerunnable, case: 'enqueue', contender: 'graphile-worker tuned', title: 'graphile-worker `addJobs`' },
    atLeast: 2,
  },
  {
    title: 'Enqueue to start, p50',
    ours: own('latency', 300),
    against: { ...own('latency', 300), contender: 'graphile-worker' },
    atMost: 1,
  },
  {
    title: "Worker's peak memory, a million jobs",
    ours: { ...rerunnable, case: 'worker memory', jobs: 1_000_000 },
    atMost: 200,
  },
  { title: 'Idle child, above a bare Node', ours: own('child memory', 100), atMost: 15 },
  {
    title: 'Jobs that all fail and reschedule',
    ours: { ...plain, contender: 'pg-runner, failing' },
    against: { ...plain, title: 'jobs that succeed' },
    atLeast: 0.5,
  },
  {
    title: 'Fan-out of 10,000 steps',
    ours: own('fan-out', 10_000),
    against: { ...own('plain jobs', 10_000), title: '10,000 plain jobs' },
    atMost: 3,
  },
  {
    title: 'Fan-out of 10,000 steps',
    ours: own('fan-out', 10_000),
    against: { ...own('fan-out', 1000), title: 'one of 1,000' },
    atMost: 12,
  },
  {
    title: 'Sequence of 1,000 steps',
    ours: own('sequence', 1000),
    against: { ...own('sequence', 100), title: 'one of 100' },
    atMost: 15,
  },
  {
    title: 'First page of dead letters, among a million',
    ours: own('dead letters', 1_000_000),
    against: { ...own('dead letters', 10_000), title: 'among 10,000' },
    atMost: 2,
  },
  {
    title: 'Pruning',
    ours: own('prune', 1_000_000),
    against: { ...rerunnable, title: 'running with `retryOnCrash`' },
    atLeast: 1,
  },
];
