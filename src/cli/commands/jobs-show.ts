import type { Command } from 'commander';
import { jobId } from '../../job/check.ts';
import type { TaskException } from '../../job/exception.ts';
import type { AttemptError, Job } from '../../job/job.ts';
import { withClient } from '../connect.ts';
import { formatTable } from '../table.ts';
import { oneLine, print, printJson } from '../terminal.ts';

const VALUE_WIDTH = 500;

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
    ['created', job.createdAt.toISOString()],
    ['due', job.status === 'pending' || job.status === 'retrying' ? job.runAt.toISOString() : null],
    ['started', job.startedAt?.toISOString()],
    ['finished', job.finishedAt?.toISOString()],
    ['expires', job.expiresAt?.toISOString()],
    ['payload', value(job.payload)],
    ['result', job.status === 'completed' ? value(job.result) : null],
  ];
  return formatTable(rows.filter((row): row is string[] => Boolean(row[1])));
}

function attempt(error: AttemptError, before: AttemptError | undefined): string {
  const { round, cause, lateOutcome: late } = error;
  const heading = `Attempt ${error.attempt}${round > 1 ? ` of round ${round}` : ''} (${cause}) at ${error.at.toISOString()}`;
  const lines =
    before && describe(before) === describe(error) ? [`${oneLine(String(error), 200)} (as above)`] : [describe(error)];
  if (late?.status === 'completed') lines.push(`It completed at ${late.at.toISOString()}, with ${value(late.result)}`);
  if (late?.status === 'failed') lines.push(`It ended at ${late.at.toISOString()}, with ${describe(late.error)}`);
  return `${heading}\n${indent(lines.join('\n'))}`;
}

function describe(error: TaskException): string {
  const { stderr, ...args } = error.args;
  return [
    String(error),
    ...(error.stack?.match(/^ +at .*/gm) ?? []),
    ...Object.entries(args).map(([key, arg]) => `${key}: ${value(arg)}`),
    ...(stderr ? [`stderr:\n${indent(String(stderr).trimEnd())}`] : []),
    ...error.causedBy.map((cause) => `Caused by ${describe(cause)}`),
  ].join('\n');
}

function value(json: unknown): string {
  const text = JSON.stringify(json);
  return text.length > VALUE_WIDTH ? `${text.slice(0, VALUE_WIDTH).toWellFormed()}… (--json has it all)` : text;
}

function indent(text: string): string {
  return text.replace(/^/gm, '  ');
}
