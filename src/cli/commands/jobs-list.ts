import type { Command } from 'commander';
import { LIST_CHECKS } from '../../client/queue.ts';
import type { Job } from '../../job/api/job.ts';
import { checkOptions } from '../../job/options/check.ts';
import { withClient } from '../connect.ts';
import { formatTable } from '../output/table.ts';
import { oneLine, print, printJson, say } from '../output/terminal.ts';
import { readFlags } from '../settings/flags.ts';

export async function list(command: Command): Promise<void> {
  const {
    values: { json, ...values },
    label,
  } = readFlags(command);
  const { limit, ...filter } = checkOptions(values, LIST_CHECKS, label);
  const jobs = await withClient(command, (client) => client.list(filter, limit));
  if (json) printJson(jobs);
  else if (jobs.length === 0) say('No jobs');
  else print(formatTable([['ID', 'TASK', 'STATUS', 'ATTEMPT', 'CREATED', 'OUTCOME'], ...jobs.map(toRow)]));
}

function toRow({ id, task, status, attempt, maxAttempts, createdAt, result, error }: Job): string[] {
  const outcome = status === 'completed' ? JSON.stringify(result) : String(error ?? '');
  return [
    id,
    task,
    status,
    `${attempt}/${maxAttempts}`,
    createdAt.toISOString().replace(/\.\d+/, ''),
    oneLine(outcome, 70),
  ];
}
