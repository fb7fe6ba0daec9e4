// What a worker costs before its first job, and with none.
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import type { Contender, Setup } from '../contenders/contender.ts';
import { checkEachRanOnce, lastJobHasStarted, now, until } from './notes.ts';
import { withOtherWorkers } from './worker-process.ts';

/** In milliseconds. Past our default lease, before which a worker does not look for lost jobs. */
export const SETTLE = 16_000;

/** Milliseconds from starting a worker's process until a job that was waiting starts. */
export async function startUp(contender: Contender): Promise<number> {
  await contender.add({ n: 0, last: true });
  const began = now();
  await withOtherWorkers(1, () => until(lastJobHasStarted, 5).then(() => sleep(200)));
  return ((await checkEachRanOnce(1)).get(0) as number) - began;
}

function whileIdle(read: (pid: number, setup: Setup) => Promise<number> | number) {
  return (contender: Contender, seconds: number, setup: Setup): Promise<number> =>
    withOtherWorkers(1, async ([pid]) => {
      await contender.add({ n: 0, last: true });
      await until(lastJobHasStarted, 5);
      await sleep(SETTLE);
      const before = await read(pid as number, setup);
      await sleep(seconds * 1000);
      return ((await read(pid as number, setup)) - before) / seconds;
    });
}

/** Of every thread of a process and of those below it. */
function cpuMilliseconds(pid: number): number {
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => {
    const numbers = (file: string) => readFileSync(`/proc/${pid}/task/${thread}/${file}`, 'utf8').match(/\d+/g) ?? [];
    const below = [...numbers('children')].map((child) => cpuMilliseconds(Number(child)));
    return below.reduce((a, b) => a + b, sum + Number(numbers('schedstat')[0]) / 1e6);
  }, 0);
}

/** Milliseconds of CPU a second. */
export const idleCpu = whileIdle(cpuMilliseconds);

/** Statements a second. */
export const idleStatements = whileIdle(async (_, { databaseUrl }) => {
  const client = new pg.Client(databaseUrl);
  await client.connect();
  await client.query('create extension if not exists pg_stat_statements');
  const { rows } = await client.query("select sum(calls) from pg_stat_statements where query !~ 'pg_stat_statements'");
  await client.end();
  return Number(rows[0].sum);
});
