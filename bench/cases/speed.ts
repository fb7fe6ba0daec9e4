import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import type { Contender, Servers } from '../contenders/contender.ts';
import { checkEachRanOnce, lastJobHasStarted, median, now, until } from './notes.ts';

const BATCH = 1000;
const LATENCY_WARM_UP = 200;

export async function fill(contender: Contender, count: number): Promise<void> {
  for (let first = 0; first < count; first += BATCH) {
    const numbers = Array.from({ length: Math.min(BATCH, count - first) }, (_, i) => first + i);
    await contender.addMany(numbers.map((n) => (n === count - 1 ? { n, last: true } : { n })));
  }
}

/** Jobs a second, from the first job's start until the last outcome is committed. */
export async function drain(contender: Contender, count: number, { databaseUrl }: Servers): Promise<number> {
  await fill(contender, count);
  const admin = new pg.Pool({ connectionString: databaseUrl });
  await admin.query('analyze; checkpoint');
  await admin.end();
  await contender.isSettled();

  const started = contender.startWorker();
  // The database is left alone until the end is near.
  await until(lastJobHasStarted, 5);
  await until(contender.isSettled);
  const end = now();
  await started;
  return (count / (end - Math.min(...(await checkEachRanOnce(count)).values()))) * 1000;
}

/** Jobs a second, added a thousand to a call with no worker running. */
export async function enqueue(contender: Contender, count: number): Promise<number> {
  const began = now();
  await fill(contender, count);
  const rate = (count / (now() - began)) * 1000;
  await contender.startWorker();
  await until(lastJobHasStarted, 5);
  await until(contender.isSettled);
  await checkEachRanOnce(count);
  return rate;
}

/** The median milliseconds from calling `add` to the task's first line, with the worker idle. */
export async function latency(contender: Contender, count: number): Promise<number> {
  await contender.startWorker();
  const added: number[] = [];
  for (let n = 0; n < LATENCY_WARM_UP + count; n++) {
    added.push(now());
    await contender.add({ n, timed: true });
    await sleep(10);
  }
  await until(contender.isSettled);
  const starts = await checkEachRanOnce(added.length);
  return median(added.map((time, n) => (starts.get(n) as number) - time).slice(LATENCY_WARM_UP));
}
