// `npm run soak [-- MINUTES]` keeps one worker under steady load with pruning on, and fails unless all stays level.
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { Queue } from '../dist/index.js';
import { sizesOf } from '../dist/pool/process/proc.js';
import { startPostgres } from '../test/support/postgres.ts';
import { withWorkerProcess } from './cases/worker-process.ts';
import { COUNT_JUST_FINISHED } from './sql.ts';

const MINUTES = Number(process.argv[2] ?? 20);
const RUNNERS = fileURLToPath(new URL('soak-tasks', import.meta.url));
const JOBS_A_SECOND = 1000;
const BATCH = 50;
const SAMPLES = 40;
/** How much worse the last quarter's mean may be than the second's. The first quarter is for warming up. */
const TOLERANCE = 0.1;
const MB = 1024 * 1024;

const postgres = await startPostgres();
const queue = new Queue({ databaseUrl: postgres.url });
const admin = new pg.Pool({ connectionString: postgres.url });
const samples: Record<string, number>[] = [];

async function produce(until: number): Promise<void> {
  for (let n = 0, dueAt = Date.now(); dueAt < until; dueAt += (BATCH / JOBS_A_SECOND) * 1000) {
    const jobs = Array.from({ length: BATCH }, () => n++).map((n) =>
      n % 10 === 9 ? { task: 'limited', key: `key ${n % 997}`, unique: `${n}` } : { task: 'work', payload: { n } },
    );
    await queue.addMany(jobs, { timeout: '2s' });
    await sleep(Math.max(dueAt - Date.now(), 0));
  }
}

async function sample(pid: number): Promise<void> {
  const { rows } = await admin.query(`select
    (select sum(pg_total_relation_size(relid)) from pg_stat_user_tables) as bytes,
    (${COUNT_JUST_FINISHED}) as finished`);
  samples.push({
    'worker MB': sizesOf(pid, 'status')('VmRSS') / MB,
    'open files': readdirSync(`/proc/${pid}/fd`).length,
    'tables MB': rows[0].bytes / MB,
    'jobs/s': rows[0].finished / 20,
  });
  console.error(
    Object.entries(samples.at(-1) ?? {})
      .map(([name, value]) => `${value.toFixed(0)} ${name}`)
      .join(', '),
  );
}

function meanOf(name: string, quarter: number): number {
  const part = samples.slice(((quarter - 1) * SAMPLES) / 4, (quarter * SAMPLES) / 4);
  return part.reduce((sum, values) => sum + (values[name] as number), 0) / part.length;
}

try {
  await queue.defaults({ ttl: '30s', errorTtl: '30s' });
  await withWorkerProcess({ databaseUrl: postgres.url, redisPort: 0 }, RUNNERS, [], async (pid) => {
    const began = Date.now();
    const producing = produce(began + MINUTES * 60_000);
    for (let i = 1; i <= SAMPLES; i++)
      await sleep(began + (i * MINUTES * 60_000) / SAMPLES - Date.now()).then(() => sample(pid));
    await producing;
    return 0;
  });
  console.log('| Measure | Second quarter | Last quarter | |\n| --- | --- | --- | --- |');
  for (const name of Object.keys(samples[0] ?? {})) {
    const [early, late] = [meanOf(name, 2), meanOf(name, 4)];
    const isLevel =
      name === 'jobs/s' ? late >= Math.max(early, JOBS_A_SECOND) * (1 - TOLERANCE) : late <= early * (1 + TOLERANCE);
    console.log(`| ${name} | ${early.toFixed(0)} | ${late.toFixed(0)} | ${isLevel ? 'level' : 'not level'} |`);
    if (!isLevel) process.exitCode = 1;
  }
} finally {
  await Promise.all([queue.close(), admin.end()]);
  await postgres.remove();
}
