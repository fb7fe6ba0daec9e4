import type { Command } from 'commander';
import type { AttemptError, Job, Usage } from '../../job/api/job.ts';
import { jobId } from '../../job/options/check.ts';
import { withClient } from '../connect.ts';
import { attemptName, describeError, describeUsage, describeValue, indent, VALUE_WIDTH } from '../output/attempts.ts';
import { describeProgress } from '../output/progress-bar.ts';
import { formatTable } from '../output/table.ts';
import { oneLine, print, printJson } from '../output/terminal.ts';

export async function show(command: Command): Promise<void> {
  const id = jobId(command.args[0], 'The id');
  const job = await withClient(command, (client) => client.require(id));
  if (command.getOptionValue('json')) printJson(job);
  else print([summary(job), ...job.errors.map((error, i) => attempt(error, job.errors[i - 1]))].join('\n\n'));
}

function summary(job: Job): string {
  const late = job.errors.find(({ lateOutcome }) => lateOutcome?.status === 'completed');
  const rows = [
    ['job', job.id],
    ['task', job.task],
    ['status', `${job.status}, attempt ${job.attempt} of ${job.maxAttempts}`],
    ['error', job.error && oneLine(String(job.error), VALUE_WIDTH)],
    ['warning', late && `attempt ${late.attempt} did complete, after its job had been reclaimed`],
    ['parent', job.parentId],
    ['queue', `${job.queue}, priority ${job.priority}`],
    ['key', job.key],
    ['debounce key', job.debounceKey],
    ['waiting for', job.waitingFor.join(', ')],
    ['last attempt', job.usage && describeLastAttempt(job.usage)],
    ['progress', job.progress === null ? null : describeProgress(job.progress)],
    ['created', job.createdAt.toISOString()],
    ['due', job.status === 'pending' || job.status === 'retrying' ? job.runAt.toISOString() : null],
    ['started', job.startedAt?.toISOString()],
    ['finished', job.finishedAt?.toISOString()],
    ['expires', job.expiresAt?.toISOString()],
    ['payload', describeValue(job.payload)],
    ['output', job.errors.some(({ output }) => output) ? `runner jobs logs ${job.id}` : null],
    ['result', job.status === 'completed' ? describeValue(job.result) : null],
  ];
  return formatTable(rows.filter((row): row is string[] => Boolean(row[1])));
}

function describeLastAttempt(usage: Usage): string {
  return `ended${describeUsage(usage)}${usage.cpuTime === null ? '' : `, with ${Math.round(usage.cpuTime)}ms of processor`}`;
}

function attempt(error: AttemptError, before: AttemptError | undefined): string {
  const { cause, lateOutcome: late } = error;
  const heading = `${attemptName(error)} (${cause}) at ${error.at.toISOString()}${describeUsage(error)}`;
  const lines =
    before && describeError(before) === describeError(error)
      ? [`${oneLine(String(error), 200)} (as above)`]
      : [describeError(error)];
  if (late?.status === 'completed')
    lines.push(`It completed at ${late.at.toISOString()}, with ${describeValue(late.result)}`);
  if (late?.status === 'failed') lines.push(`It ended at ${late.at.toISOString()}, with ${describeError(late.error)}`);
  return `${heading}\n${indent(lines.join('\n'))}`;
}
