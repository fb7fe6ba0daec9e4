// A job as users see it, from the rows that hold it.

import type { AttemptError, FailureCause, Job, LateOutcome, Usage } from '../../job/api/job.ts';
import type { ErrorRecord } from '../../job/errors/capture.ts';
import { TaskException } from '../../job/errors/exception.ts';
import { POLICY_DEFAULTS } from '../../job/rules/policy.ts';
import { orElse } from '../../util/or-else.ts';
import type { Row } from '../connection/session.ts';

const OUTPUT = '(select output from runner.outputs where job_id = failure.job_id and token = failure.token)';

export const selectJobs = (detail: 'with output' | 'without output') => `
  select json_build_object(
      'id', id::text, 'task', task, 'queue', queue, 'priority', priority, 'status', status, 'attempt', attempt,
      'maxAttempts', coalesce(
        max_attempts, (options -> 'maxAttempts')::integer,
        (select (policy -> 'maxAttempts')::integer from runner.tasks where name = job.task)
      ),
      'parentId', parent_id::text, 'createdAt', created_at, 'runAt', coalesce(parked_at, run_at, started_at),
      'startedAt', started_at, 'key', nullif(runner.key_of(options), ''),
      'finishedAt', finished_at, 'expiresAt', expires_at,
      'debounceKey', options #>> '{debounce, key}',
      'waitingFor', case when status = 'waiting' then array(
        select distinct signal from runner.calls
        where workflow_id = job.id and round = job.round and place is null and signal is not null order by signal
      ) else '{}' end,
      'usage', json_build_object('duration', duration, 'cpu_time', cpu_time, 'peak_memory', peak_memory),
      'errors', (
        select json_agg(entry order by token)
        from (select *, ${detail === 'with output' ? OUTPUT : 'null'} as output from runner.failures as failure where job_id = job.id) as entry
      )
    ), payload, result, progress
  from runner.jobs as job`;

type UsageRow = Record<'duration' | 'cpu_time' | 'peak_memory', number | null>;

interface FailureRow extends UsageRow {
  attempt: number;
  round: number;
  at: string;
  cause: FailureCause;
  error: string;
  output: string | null;
  late_at: string | null;
  late_result: string | null;
  late_error: string | null;
}

type JobRow = Pick<
  Job,
  'id' | 'task' | 'queue' | 'priority' | 'key' | 'debounceKey' | 'waitingFor' | 'status' | 'attempt' | 'parentId'
> &
  Record<'createdAt' | 'runAt', string> &
  Record<'startedAt' | 'finishedAt' | 'expiresAt', string | null> & {
    maxAttempts: number | null;
    usage: UsageRow;
    errors: FailureRow[] | null;
  };

export function toJob([json, payload, result, progress]: Row): Job {
  const row = JSON.parse(json as string) as JobRow;
  const errors = (row.errors ?? []).map(toAttemptError);
  return {
    id: row.id,
    task: row.task,
    queue: row.queue,
    priority: row.priority,
    key: row.key,
    debounceKey: row.debounceKey,
    status: row.status,
    waitingFor: row.waitingFor,
    payload: decode(payload),
    result: decode(result),
    progress: decode(progress),
    error: row.status === 'completed' ? null : (errors.at(-1) ?? null),
    usage: toUsage(row.status === 'completed' ? row.usage : row.errors?.at(-1)),
    attempt: row.attempt,
    retryCount: Math.max(row.attempt - 1, 0),
    maxAttempts: row.maxAttempts ?? POLICY_DEFAULTS.maxAttempts,
    parentId: row.parentId,
    createdAt: new Date(row.createdAt),
    runAt: new Date(row.runAt),
    startedAt: dateOrNull(row.startedAt),
    finishedAt: dateOrNull(row.finishedAt),
    expiresAt: dateOrNull(row.expiresAt),
    errors,
  };
}

function toUsage(row: UsageRow | undefined): Usage | null {
  return row?.duration == null ? null : { duration: row.duration, cpuTime: row.cpu_time, peakMemory: row.peak_memory };
}

function toAttemptError(row: FailureRow): AttemptError {
  const { attempt, round, at, cause, duration, peak_memory: peakMemory } = row;
  const output = decode(row.output) as string | null;
  const late = row.late_at === null ? {} : { lateOutcome: toLateOutcome(row, new Date(row.late_at)) };
  return Object.assign(
    toException(row.error),
    { attempt, round, at: new Date(at), cause, duration, peakMemory, output },
    late,
  );
}

function toLateOutcome({ late_error, late_result }: FailureRow, at: Date): LateOutcome {
  return late_error === null
    ? { status: 'completed', at, result: decode(late_result) }
    : { status: 'failed', at, error: toException(late_error) };
}

function toException(json: string): TaskException {
  return new TaskException(JSON.parse(json) as ErrorRecord);
}

/** A payload that does not decode is shown as its text, so that its dead letter can still be read. */
export function decode(json: string | null | undefined): unknown {
  return json == null ? null : orElse<unknown>(() => JSON.parse(json), json);
}

function dateOrNull(iso: string | null): Date | null {
  return iso === null ? null : new Date(iso);
}
