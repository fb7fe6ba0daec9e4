// What many small workers ask of one server.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { Queue } from 'pg-runner';
import { startPostgres } from '../../../test/support/postgres.ts';
import type { Contender, Setup } from '../../contenders/contender.ts';
import { SETTLE } from '../idle.ts';
import { checkEachRanOnce, now, until } from '../notes.ts';
import { withWorkerProcess } from '../worker-process.ts';

const RUNNERS = fileURLToPath(new URL('../../tasks', import.meta.url));
/** In milliseconds. The idle time is a whole number of heartbeats and of polls. */
const [IDLE, BETWEEN_JOBS] = [6000, 50];

/** The server has room for more connections than the default, so that the peak is what the workers ask for. */
const SETTINGS = [
  'max_connections=500',
  'log_connections=on',
  'log_disconnections=on',
  'shared_preload_libraries=pg_stat_statements',
];

/** From the server's log, which has even those that last too briefly to be seen by polling. */
function connectionsIn(log: string): { open: number; peak: number } {
  let [open, peak] = [0, 0];
  for (const [, event] of log.matchAll(/(connection authorized|disconnection):.* user=worker /g)) {
    open += event === 'disconnection' ? -1 : 1;
    peak = Math.max(peak, open);
  }
  return { open, peak };
}

function withWorkers<T>(count: number, databaseUrl: string, measure: () => Promise<T>): Promise<T> {
  const rest = () => withWorkers(count - 1, databaseUrl, measure);
  return count === 0 ? measure() : withWorkerProcess({ databaseUrl }, RUNNERS, ['--concurrency', '1'], rest);
}

/** The connections and statements of `workers` that start at once, stay idle, and then get `count` jobs at a trickle. */
export async function fleet(_: Contender, count: number, { workers = 1 }: Setup) {
  const server = await startPostgres(SETTINGS);
  const queue = new Queue({ databaseUrl: server.url });
  const admin = new pg.Pool({ connectionString: server.url });
  const connections = () => connectionsIn(readFileSync(join(server.folder, 'log'), 'utf8'));
  const statementsDuring = async (work: () => Promise<unknown>) => {
    await admin.query('select pg_stat_statements_reset()');
    const began = now();
    await work();
    const { rows } = await admin.query("select sum(calls) from pg_stat_statements where userid = 'worker'::regrole");
    return { statements: Number(rows[0].sum), seconds: (now() - began) / 1000 };
  };

  try {
    await queue.stats();
    await admin.query('create extension pg_stat_statements; create role worker login superuser');
    return await withWorkers(workers, server.url.replace('postgres@', 'worker@'), async () => {
      await until(async () => (await admin.query('select from runner.workers')).rowCount === workers, 100);
      await sleep(SETTLE);
      const idle = await statementsDuring(() => sleep(IDLE));
      const { open } = connections();
      const trickle = await statementsDuring(async () => {
        for (let n = 0; n < count; n++) await Promise.all([queue.add('plain', { n }), sleep(BETWEEN_JOBS)]);
        await until(async () => (await queue.stats()).completed === count, 20);
      });
      await checkEachRanOnce(count);
      const idleRate = idle.statements / idle.seconds;
      return {
        peak: connections().peak,
        idle: open,
        'when idle': idleRate,
        'for each job': (trickle.statements - idleRate * trickle.seconds) / count,
      };
    });
  } finally {
    await Promise.all([queue.close(), admin.end()]);
    await server.remove();
  }
}
