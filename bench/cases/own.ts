// Cases that only pg-runner takes part in.
import { Queue } from 'pg-runner';
import type { Contender, Setup } from '../contenders/contender.ts';
import { fillFinished, HAS_ANY_JOB, HAS_JOB } from '../sql.ts';
import { checkEachRanOnce, median, now, until } from './notes.ts';
import { through } from './speed.ts';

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
  await until(async () => (await admin.query(HAS_JOB, [count])).rowCount === 0, 20);
  const rate = (count / (now() - began)) * 1000;
  await until(async () => (await admin.query(HAS_ANY_JOB)).rowCount === 0);
  await admin.end();
  return rate;
}
