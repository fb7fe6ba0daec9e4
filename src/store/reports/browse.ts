// What the dashboard reads. Each statement reads a bounded number of jobs, and returns a cursor for the next page.

import type { JobStatus } from '../../job/api/job.ts';
import type { Schedule } from '../../job/options/cron.ts';
import { queryJson, queryValue, type Session } from '../connection/session.ts';
import { type JobFilter, LAST_ERROR, whereClause } from './filter.ts';

export interface Page<Item> {
  items: Item[];
  /** Null once there is nothing more to look at. */
  next: string | null;
}

export interface JobRow {
  id: string;
  task: string;
  queue: string;
  status: JobStatus;
  attempt: number;
  createdAt: string;
  /** The start of its payload's JSON. */
  payload: string;
  error: string | null;
}

export interface DeadGroup {
  task: string;
  group: string;
  count: number;
  /** Of its newest job. */
  error: string;
  id: string;
  at: string;
}

export interface StepRow {
  index: number;
  /** Null for a sleep. */
  task: string | null;
  id: string | null;
  status: JobStatus;
  wakeAt: string | null;
  isWorkflow: boolean;
}

export const PAGE = 50;
const MOST_SEARCHED = 10_000;
const STEPS_PER_PAGE = 100;

/** `error_start` may have cut the JSON anywhere. */
function describeError(start: string | null): string | null {
  const [type, message] = [/^{"type":"((?:[^"\\]|\\[^u]|\\u....)*)/, /"message":"((?:[^"\\]|\\[^u]|\\u....)*)/].map(
    (field) => JSON.parse(`"${field.exec(start ?? '')?.[1] ?? ''}"`),
  );
  return start === null ? null : `${type}${message && `: ${message}`}`;
}

/** One statement searches only the ids above this. For a status with its own index, only jobs in that index count. */
async function searchFloor(session: Session, { status, before, ...others }: JobFilter): Promise<number> {
  const isIndexed = ['running', 'failed', 'crashed', 'cancelled', 'dead'].includes(status ?? '');
  if (isIndexed && Object.values(others).every((value) => value === undefined)) return 0;
  const { sql, values } = whereClause({ before, status: isIndexed ? status : undefined });
  const newest = `select id from runner.jobs where ${sql} order by id desc`;
  const id = await queryValue(session, `${newest} ${isIndexed ? `offset ${MOST_SEARCHED}` : ''} limit 1`, values);
  return Math.max(Number(id ?? 0) - (isIndexed ? 0 : MOST_SEARCHED), 0);
}

/** Newest first. */
export async function browseJobs(session: Session, filter: JobFilter): Promise<Page<JobRow>> {
  const { sql, values } = whereClause(filter);
  const floor = await searchFloor(session, filter);
  const rows = await queryJson<JobRow>(
    session,
    `select json_build_object(
       'id', id::text, 'task', task, 'queue', queue, 'status', status, 'attempt', attempt, 'createdAt', created_at,
       'payload', left(payload, 200), 'error', case when status <> 'completed' then ${LAST_ERROR} end
     )
     from (select * from runner.jobs where ${sql} and id > ${floor} order by id desc limit ${PAGE}) as job order by job.id desc`,
    values,
  );
  const next = rows.length === PAGE ? rows.at(-1)?.id : floor > 0 && `${floor + 1}`;
  return { items: rows.map((row) => ({ ...row, error: describeError(row.error) })), next: next || null };
}

/** Groups the `count` newest dead letters that match. */
export async function groupDeadLetters(session: Session, filter: JobFilter, count: number): Promise<Page<DeadGroup>> {
  const { sql, values } = whereClause({ ...filter, status: 'dead' });
  const floor = await searchFloor(session, { ...filter, status: 'dead' });
  const groups = await queryJson<DeadGroup & { oldest: number }>(
    session,
    `select json_build_object(
       'task', task, 'group', runner.error_group(error), 'count', count(*), 'error', (array_agg(error order by id desc))[1],
       'id', max(id)::text, 'at', to_char(max(finished_at) at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'),
       'oldest', min(id)
     )
     from (
       select id, task, finished_at, ${LAST_ERROR} as error from runner.jobs as job
       where ${sql} and id > ${floor} order by id desc limit ${count}
     ) as dead
     group by task, runner.error_group(error)`,
    values,
  );
  const isFull = groups.reduce((sum, group) => sum + group.count, 0) === count;
  return {
    items: groups.map(({ oldest: _oldest, ...group }) => ({ ...group, error: describeError(group.error) ?? '' })),
    next: isFull ? `${Math.min(...groups.map(({ oldest }) => oldest))}` : floor > 0 ? `${floor + 1}` : null,
  };
}

export async function browseSteps(session: Session, workflow: string, from: number): Promise<Page<StepRow>> {
  const items = await queryJson<StepRow>(
    session,
    `select json_build_object(
       'index', index, 'task', case when job_id is not null then regexp_replace(signature, ' [^ ]*$', '') end,
       'id', job_id::text, 'wakeAt', wake_at,
       'status', coalesce((select status from runner.jobs where id = job_id), call.status, 'waiting'),
       'isWorkflow', exists (select from runner.workflows where workflows.job_id = call.job_id)
     )
     from runner.calls as call
     where workflow_id = $1 and round = (select max(round) from runner.calls where workflow_id = $1) and index >= $2
     order by index limit ${STEPS_PER_PAGE}`,
    [workflow, from],
  );
  return { items, next: items.length === STEPS_PER_PAGE ? `${from + STEPS_PER_PAGE}` : null };
}

/** The tasks' schedules. `isServed` says whether a live worker has that schedule. */
export function readSchedules(session: Session): Promise<(Schedule & { task: string; isServed: boolean })[]> {
  return queryJson(
    session,
    `select policy -> 'cron' || jsonb_build_object('task', name, 'isServed', exists (
       select from runner.workers where expires_at > runner.now() and policies -> name ? 'cron'
     ))
     from runner.tasks where policy ? 'cron' order by name`,
  );
}
