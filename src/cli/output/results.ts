import type { Client } from '../../client/client.ts';
import type { Job } from '../../job/api/job.ts';
import { getProgress } from '../../store/reports/read-jobs.ts';
import { describeProgress } from './progress-bar.ts';
import { print, printJson, progress, say } from './terminal.ts';

const PROGRESS_INTERVAL = 100;

/**
 * Waits for each job in turn and prints its result. A job that does not complete is reported on stderr, and sets the
 * exit code.
 */
export async function printResults(client: Client, ids: Iterable<string>, form: 'lines' | 'array'): Promise<void> {
  const show = progress();
  const results: unknown[] = [];
  for (const id of ids) {
    const job = await waitWithProgress(client, id, show);
    if (job.status !== 'completed') {
      say(job.status === 'cancelled' ? `Job ${id} was cancelled` : `Job ${id} ${job.status}: ${job.error}`);
      process.exitCode = 1;
    }
    if (form === 'array') results.push(job.result);
    else if (job.status === 'completed') print(JSON.stringify(job.result));
  }
  if (form === 'array') printJson(results);
}

async function waitWithProgress(client: Client, id: string, show: (message: string) => void): Promise<Job> {
  let isOver = false;
  const poll = async () => {
    const value = await getProgress(client.database, id).catch(() => null);
    if (isOver) return;
    if (value !== null) show(describeProgress(value));
    timer.refresh();
  };
  const timer = setTimeout(poll, PROGRESS_INTERVAL);
  return client.finished(id).finally(() => {
    isOver = true;
    clearTimeout(timer);
    show('');
  });
}
