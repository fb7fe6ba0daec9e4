// Questions about unfinished jobs, whose cost should not depend on how many finished ones are kept.
import assert from 'node:assert/strict';
import { Queue } from 'pg-runner';
import type { Contender, Setup } from '../../contenders/contender.ts';
import { DEAD_LETTERS, fillFinished } from '../../sql.ts';
import { medianTime } from '../interfaces.ts';

const KEYS = 100;
const JOBS_PER_KEY = 10;
const PENDING = KEYS * JOBS_PER_KEY;
const CALLS = 15;

/** The median milliseconds of each call, with `count` finished jobs that are all newer than the pending ones. */
export async function amongHistory(_: Contender, count: number, { databaseUrl }: Setup) {
  const queue = new Queue({ databaseUrl });
  await queue.addMany(Array.from({ length: PENDING }, (_, n) => ({ task: 'serial', key: `key ${n % KEYS}` })));
  const admin = await fillFinished(databaseUrl, count, '1 day');
  // Or else autovacuum would do it during the measurement.
  await admin.query('vacuum');
  await admin.end();

  const time = (expected: number, call: () => Promise<unknown>) =>
    medianTime(CALLS, async () => assert.equal(await call(), expected));
  let nextKey = 0;
  const figures = {
    stats: await time(count - DEAD_LETTERS, async () => (await queue.stats()).completed),
    queues: await time(PENDING, async () => (await queue.queues())[0]?.due),
    'list pending': await time(50, async () => (await queue.list({ status: 'pending', limit: 50 })).length),
    'list by key': await time(JOBS_PER_KEY, async () => (await queue.list({ key: 'key 0' })).length),
    cancel: await time(JOBS_PER_KEY, () => queue.cancelAll({ task: 'serial', key: `key ${nextKey++}` })),
  };
  await queue.close();
  return figures;
}
