import type { Command } from 'commander';
import { LIST_CHECKS } from '../../client/queue.ts';
import type { Job } from '../../job/api/job.ts';
import { checkOptions } from '../../job/options/check.ts';
import { findJobs } from '../../store/reports/read-jobs.ts';
import { withClient } from '../connect.ts';
import { formatTable } from '../output/table.ts';
import { oneLine, plural, print, printJson, progress, say } from '../output/terminal.ts';
import { readFlags } from '../settings/flags.ts';

export async function list(command: Command): Promise<void> {
  const {
    values: { json, ...values },
    label,
  } = readFlags(command);
  const { limit = 50, ...filter } = checkOptions(values, LIST_CHECKS, label);
  if (json) return printJson(await withClient(command, (client) => client.list(filter, limit)));
  const showProgress = progress();
  const rows = [['ID', 'TASK', 'STATUS', 'ATTEMPT', 'CREATED', 'OUTCOME']];
  let [printed, looked] = [0, 0];
  await withClient(command, async ({ database }) => {
    for await (const { items, reached, ...slice } of findJobs(database, filter, limit)) {
      if (items.length > 0) {
        showProgress('');
        for (const job of items) rows.push(toRow(job));
        // The rows before them keep the columns from narrowing.
        print(formatTable(rows).split('\n').slice(printed).join('\n'));
        printed = rows.length;
      }
      looked += slice.looked;
      if (reached) showProgress(`Looked through ${plural(looked, 'job')}, back to ${toSecond(reached.createdAt)}`);
    }
  }).finally(() => showProgress(''));
  if (printed === 0) say('No jobs');
}

function toSecond(time: Date | string): string {
  return new Date(time).toISOString().replace(/\.\d+/, '');
}

function toRow({ id, task, status, attempt, maxAttempts, createdAt, result, error }: Job): string[] {
  const outcome = status === 'completed' ? JSON.stringify(result) : String(error ?? '');
  return [id, task, status, `${attempt}/${maxAttempts}`, toSecond(createdAt), oneLine(outcome, 70)];
}
