// Cases that only pg-runner takes part in.
import pg from 'pg';
import { Queue } from 'pg-runner';
import type { Contender, Setup } from '../contenders/contender.ts';
import { checkEachRanOnce, median, now, until } from './notes.ts';
import { through } from './speed.ts';

const DEAD_LETTERS = 500;

export async function plainJobs(contender: Contender, count: number, setup: Setup): Promise<number> {
  return (count / (await through(contender, count, setup))) * 1000;
}

/** Milliseconds from adding a workflow of `count` steps to a running worker until it has completed. */
export function workflowOf(task: string) {
  return async (contender: Contender, count: number, { databaseUrl }: Setup): Promise<number> => {
    const queue = new Queue({ databaseUrl });
    await contender.startWorker();
    const { id } = await queue.add(task, count);
    await queue.result(id);
    const job = await queue.get(id);
    await Promise.all([queue.close(), checkEachRanOnce(count)]);
    return Number(job?.finishedAt) - Number(job?.createdAt);
  };
}

/** Fills the table by SQL with jobs that have finished, the oldest few of them dead. */
export async function fillFinished(databaseUrl: string, count: number, expiresIn: string): Promise<pg.Pool> {
  const admin = new pg.Pool({ connectionString: databaseUrl });
  await admin.query(`
    insert into runner.jobs (created_at, run_at, finished_at, expires_at, status, attempt, token, task, payload, result)
    select now(), now(), now(), now() + '${expiresIn}', (case when n <= ${DEAD_LETTERS} then 'failed' else 'completed' end)::runner.status,
      1, 1, 'plain', '{}', 'null'
    from generate_series(1, ${count}) as n;
    insert into runner.failures (job_id, token, round, attempt, at, cause, error)
    select id, 1, 1, 1, now(), 'error', '{"type":"Error","message":"503","module":null,"args":{},"stack":null,"causedBy":[]}'
    from runner.jobs where status = 'failed';
    analyze`);
  return admin;
}

/** The median milliseconds to list the first page of dead letters among `count` finished jobs. */
export async function deadLetterPage(_: Contender, count: number, { databaseUrl }: Setup): Promise<number> {
  await (await fillFinished(databaseUrl, count, '1 day')).end();
  const queue = new Queue({ databaseUrl });
  const times: number[] = [];
  for (let i = 0; i < 300; i++) {
    const began = now();
    const page = await queue.list({ status: 'dead' });
    times.push(now() - began);
    if (page.length !== 50) throw new Error(`The page has ${page.length} jobs`);
  }
  await queue.close();
  return median(times);
}

/** Expired jobs that one worker prunes a second, its start included. */
export async function prune(contender: Contender, count: number, { databaseUrl }: Setup): Promise<number> {
  const admin = await fillFinished(databaseUrl, count, '0s');
  const began = now();
  await contender.startWorker();
  await until(async () => (await admin.query('select from runner.jobs where id = $1', [count])).rowCount === 0, 20);
  const rate = (count / (now() - began)) * 1000;
  await until(async () => (await admin.query('select from runner.jobs limit 1')).rowCount === 0);
  await admin.end();
  return rate;
}
