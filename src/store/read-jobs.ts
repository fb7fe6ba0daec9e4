import { type ErrorRecord, orElse } from '../job/capture.ts';
import { JobNotFoundError } from '../job/errors.ts';
import { TaskException } from '../job/exception.ts';
import {
  type AttemptError,
  type AttemptOutput,
  type FailureCause,
  type Job,
  type JobStatus,
  type LateOutcome,
  STATUSES,
} from '../job/job.ts';
import type { Outcome } from '../job/outcome.ts';
import { POLICY_DEFAULTS } from '../job/policy.ts';
import { type JobFilter, whereClause } from './filter.ts';
import { queryValue, type Row, type Session } from './session.ts';

const OUTPUT = '(select output from runner.outputs where job_id = failure.job_id and token = failure.token)';

const selectJobs = (output: string) => `
  select json_build_object(
      'id', id::text, 'task', task, 'queue', queue, 'priority', priority, 'status', status, 'attempt', attempt,
      'maxAttempts', coalesce(
        max_attempts, (options -> 'maxAttempts')::integer,
        (select (policy -> 'maxAttempts')::integer from runner.tasks where name = job.task)
      ),
      'parentId', parent_id::text, 'createdAt', created_at, 'runAt', coalesce(parked_at, run_at, started_at),
      'startedAt', started_at, 'key', nullif(runner.key_of(options), ''),
      'finishedAt', finished_at, 'expiresAt', expires_at,
      'errors', (
        select json_agg(entry order by token)
        from (select *, ${output} as output from runner.failures as failure where job_id = job.id) as entry
      )
    ), payload, result, progress
  from runner.jobs as job`;

export function noSuchJob(id: string): Error {
  return new JobNotFoundError(`There is no job ${id}. It never existed, or it has expired`);
}

export async function getJob(session: Session, id: string): Promise<Job | null> {
  return (await session.query(`${selectJobs(OUTPUT)} where id = $1`, [id])).map(toJob)[0] ?? null;
}

/** Oldest first. A workflow's attempt has one for each resumption that wrote something. */
export async function getOutputs(session: Session, id: string): Promise<AttemptOutput[]> {
  const rows = await session.query(
    'select round, attempt, output from runner.outputs where job_id = $1 order by token',
    [id],
  );
  return rows.map(([round, attempt, output]) => ({
    round: Number(round),
    attempt: Number(attempt),
    output: JSON.parse(output as string),
  }));
}

/** Without their output, which could make a page of dead letters fifty megabytes. */
export async function listJobs(session: Session, filter: JobFilter, limit: number): Promise<Job[]> {
  return (await newestFirst(session, selectJobs('null'), filter, limit)).map(toJob);
}

export async function listIds(session: Session, filter: JobFilter, limit: number): Promise<string[]> {
  return (await newestFirst(session, 'select id from runner.jobs', filter, limit)).flat();
}

function newestFirst(session: Session, select: string, filter: JobFilter, limit: number): Promise<Row[]> {
  const { sql, values } = whereClause(filter);
  return session.query(`${select} where ${sql} order by id desc limit ${limit}`, values);
}

/** By id: `'unfinished'`, or a small result. The jobs left out have ended in some other way, or are gone. */
export async function glanceAt(session: Session, ids: string[]): Promise<Map<string, 'unfinished' | { json: string }>> {
  const rows = await session.query('select * from runner.outcomes($1)', [ids]);
  return new Map(rows.map(([id, json]) => [id as string, json ? { json } : 'unfinished']));
}

/** The outcomes that came after their jobs were reclaimed, or that a cancel has turned into its own. */
export async function overruledAmong(session: Session, outcomes: Outcome[]): Promise<Set<Outcome>> {
  const rows = await session.query(
    `select place from unnest($1::bigint[], $2::integer[]) with ordinality as claim (id, token, place)
     where (select late_at is not null from runner.failures where job_id = claim.id and token = claim.token)
       or (select status = 'cancelled' and token = claim.token from runner.jobs where id = claim.id)`,
    [outcomes.map(({ id }) => id), outcomes.map(({ token }) => token)],
  );
  return new Set(rows.map(([place]) => outcomes[Number(place) - 1] as Outcome));
}

/** The other job that is unfinished and has this one's unique key. */
export function uniqueRivalOf(session: Session, id: string): Promise<string | undefined> {
  return queryValue(
    session,
    `select id from runner.jobs
     where unique_key = (select unique_key from runner.jobs where id = $1) and finished_at is null and id <> $1`,
    [id],
  );
}

export async function progressOf(session: Session, id: string): Promise<unknown> {
  return decode(await queryValue(session, 'select progress from runner.jobs where id = $1', [id]));
}

export async function countJobs(session: Session, filter: JobFilter): Promise<Record<JobStatus, number>> {
  const { sql, values } = whereClause(filter);
  const rows = await session.query(`select status, count(*) from runner.jobs where ${sql} group by status`, values);
  const counts = new Map(rows.map(([status, count]) => [status, Number(count)]));
  return Object.fromEntries(STATUSES.map((status) => [status, counts.get(status) ?? 0])) as Record<JobStatus, number>;
}

interface FailureRow {
  attempt: number;
  round: number;
  at: string;
  cause: FailureCause;
  error: string;
  duration: number | null;
  peak_memory: number | null;
  output: string | null;
  late_at: string | null;
  late_result: string | null;
  late_error: string | null;
}

type JobRow = Pick<Job, 'id' | 'task' | 'queue' | 'priority' | 'key' | 'status' | 'attempt' | 'parentId'> &
  Record<'createdAt' | 'runAt', string> &
  Record<'startedAt' | 'finishedAt' | 'expiresAt', string | null> & {
    maxAttempts: number | null;
    errors: FailureRow[] | null;
  };

function toJob([json, payload, result, progress]: Row): Job {
  const row = JSON.parse(json as string) as JobRow;
  const errors = (row.errors ?? []).map(toAttemptError);
  return {
    id: row.id,
    task: row.task,
    queue: row.queue,
    priority: row.priority,
    key: row.key,
    status: row.status,
    payload: decode(payload),
    result: decode(result),
    progress: decode(progress),
    error: row.status === 'completed' ? null : (errors.at(-1) ?? null),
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
