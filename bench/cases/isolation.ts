// What isolation costs, beside what Node alone would take.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { Queue } from 'pg-runner';
import { isAlive } from '../../test/support/until.ts';
import { CONCURRENCY, type Contender, type Setup } from '../contenders/contender.ts';
import { median, now, percentile, until } from './notes.ts';
import { withWorkerProcess } from './worker-process.ts';

const RUNNERS = fileURLToPath(new URL('../isolated', import.meta.url));
const WARM_UP = 50;
/** In milliseconds. Long enough for the next spare to have started. */
const IDLE = 100;
const SPIN_TIMEOUT = 100;

function withQueue(run: (queue: Queue, count: number) => Promise<number>, flags: string[] = []) {
  return (_: Contender, count: number, setup: Setup): Promise<number> =>
    withWorkerProcess(setup, RUNNERS, ['--log-level', 'fatal', ...flags], async () => {
      const queue = new Queue({ databaseUrl: setup.databaseUrl });
      for (const task of ['fresh', 'untrusted/sandboxed']) await queue.result((await queue.add(task)).id);
      await sleep(1000);
      return run(queue, count).finally(() => queue.close());
    });
}

/** Gives the time of the first line of a new Node process, once that has exited. */
async function forkBare(): Promise<number> {
  const child = fork(join(RUNNERS, '_bare.cjs'));
  const [[startedAt]] = await Promise.all([once(child, 'message'), once(child, 'exit')]);
  return startedAt;
}

async function medianWait(count: number, start: () => Promise<number>): Promise<number> {
  const waits: number[] = [];
  for (let n = 0; n < WARM_UP + count; n++) {
    const began = now();
    waits.push((await start()) - began);
    await sleep(Math.max(began + IDLE - now(), 0));
  }
  return median(waits.slice(WARM_UP));
}

/** The median milliseconds from calling `add` to the task's first line, with the worker idle. */
export function startOf(task: string) {
  return withQueue((queue, count) =>
    medianWait(count, async () => {
      const { id } = await queue.add(task);
      await sleep(IDLE / 2);
      return (await queue.result(id)) as number;
    }),
  );
}

export function forkStart(_: Contender, count: number): Promise<number> {
  return medianWait(count, forkBare);
}

/** Jobs a second, from adding them until the last outcome is committed. */
export function rateOf(task: string) {
  return withQueue(async (queue, count) => {
    const added = await queue.addMany(Array.from({ length: count }, () => ({ task })));
    for (const { id } of added.slice(-CONCURRENCY * 2).reverse()) await queue.result(id);
    const jobs = await queue.list({ task, limit: count });
    if (jobs.some(({ status, attempt }) => status !== 'completed' || attempt !== 1)) throw new Error('A job failed');
    const took = Math.max(...jobs.map(({ finishedAt, createdAt }) => Number(finishedAt) - Number(createdAt)));
    return (count / took) * 1000;
  });
}

export async function forkRate(_: Contender, count: number): Promise<number> {
  const began = now();
  let left = count;
  const lane = async () => {
    while (left-- > 0) await forkBare();
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, lane));
  return (count / (now() - began)) * 1000;
}

/** The milliseconds from a busy loop's deadline until its process is gone, at p99, among as many healthy jobs. */
export const killTime = withQueue(async (queue, count) => {
  const notes = join(process.env.BENCH_NOTES as string, 'spinning');
  const pair = [{ task: 'spin', payload: { notes }, timeout: `${SPIN_TIMEOUT}ms` }, { task: 'healthy' }];
  const overruns = new Map<number, number>();
  writeFileSync(notes, '');
  await queue.addMany(Array.from({ length: count }, () => pair).flat());
  await until(() => {
    for (const note of readFileSync(notes, 'utf8').split('\n').slice(0, -1)) {
      const [pid = 0, startedAt = 0] = note.split(' ').map(Number);
      if (!overruns.has(startedAt) && !isAlive(pid)) overruns.set(startedAt, now() - startedAt - SPIN_TIMEOUT);
    }
    return overruns.size === count;
  });
  await until(async () => (await queue.stats({ task: 'healthy' })).completed === count, 50);
  return percentile([...overruns.values()], 0.99);
});

/** The longest that it takes, in milliseconds, from calling `cancel` on a busy loop until its job is cancelled. */
export const cancelTime = withQueue(async (queue, count) => {
  const notes = join(process.env.BENCH_NOTES as string, 'spinning');
  let longest = 0;
  for (let n = 0; n < count; n++) {
    writeFileSync(notes, '');
    const { id } = await queue.add('spin', { notes });
    await until(() => readFileSync(notes, 'utf8') !== '');
    const began = now();
    await queue.cancel(id);
    await until(async () => (await queue.get(id))?.status === 'cancelled');
    longest = Math.max(longest, now() - began);
  }
  return longest;
});

/** Milliseconds, by the task's own clock. The cap has the worker look at its memory as often as it ever does. */
export const crunchInTask = withQueue(
  async (queue, rounds) => (await queue.result((await queue.add('crunch', { rounds })).id)) as number,
  ['--max-memory', '1GB'],
);

export async function crunchInScript(_: Contender, rounds: number): Promise<number> {
  return Number((await execa(process.execPath, [join(RUNNERS, 'crunch.js'), `${rounds}`])).stdout);
}
