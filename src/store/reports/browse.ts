// The dashboard's lists of jobs. Each call takes a bounded time, and says where the next should go on.
import type { JobStatus } from '../../job/api/job.ts';
import { now } from '../../util/clock.ts';
import type { Row, Session } from '../connection/session.ts';
import { CLAIMED_IDS } from './backlog.ts';
import { summarizeError } from './error-summary.ts';
import { type JobFilter, whereClause } from './filter.ts';
import { type Slice, scanJobs } from './scan.ts';

export interface Page<Item> {
  items: Item[];
  /** The `before` with which to go on. Null once there is nothing more to look at. */
  next: string | null;
  /** About how many jobs it has looked at, and when the oldest of them was added. */
  looked: number;
  backTo?: string;
}

/** A job as someone saw it. A manual retry starts a new round, which makes it a job that they have not seen. */
export interface JobMark {
  id: string;
  round: number;
  status: JobStatus;
}

export interface JobRow extends JobMark {
  task: string;
  queue: string;
  attempt: number;
  isCancelling: boolean;
  createdAt: string;
  /** The start of its payload's JSON. */
  payload: string;
  error: string | null;
}

/** In milliseconds: a call starts no further slice after this long. */
const PATIENCE = 300;

export const IS_CANCELLING = `status = 'running' and exists (
  select from runner.cancellations where job_id = job.id and token = job.token
)`;

const ROWS = `
  select id, round, status, json_build_object(
      'task', task, 'queue', queue, 'attempt', attempt, 'isCancelling', ${IS_CANCELLING}, 'createdAt', created_at,
      'payload', left(payload, 200)
    ),
    (select error from runner.failures where job_id = id and status <> 'completed' order by failures.token desc limit 1)
  from runner.jobs as job`;

const MARKS = 'select id, round, status from runner.jobs';

function toMark([id, round, status]: Row): JobMark {
  return { id: id as string, round: Number(round), status: status as JobStatus };
}

function toRow(row: Row): JobRow {
  const [, , , json, error] = row;
  return { ...toMark(row), ...JSON.parse(json as string), error: error ? summarizeError(error).text : null };
}

export function browseJobs(session: Session, filter: JobFilter, limit: number): Promise<Page<JobRow>> {
  return browse(session, ROWS, toRow, filter, limit);
}

export function browseMarks(session: Session, filter: JobFilter, limit: number): Promise<Page<JobMark>> {
  return browse(session, MARKS, toMark, filter, limit);
}

export async function readRows(session: Session, ids: string[]): Promise<JobRow[]> {
  return (await session.query(`${ROWS} where id = any ($1) order by id desc`, [ids])).map(toRow);
}

export async function readMarks(session: Session, ids: string[]): Promise<JobMark[]> {
  return (await session.query(`${MARKS} where id = any ($1)`, [ids])).map(toMark);
}

/** Newest first. */
async function browse<Item extends JobMark>(
  session: Session,
  select: string,
  toItem: (row: Row) => Item,
  filter: JobFilter,
  limit: number,
): Promise<Page<Item>> {
  const deadline = now() + PATIENCE;
  const page: Page<Item> = { items: [], next: null, looked: 0 };
  for await (const { items, looked, reached } of slicesOf(session, select, filter, limit)) {
    page.items.push(...items.map(toItem));
    page.next = (page.items.length === limit ? page.items.at(-1) : reached)?.id ?? null;
    page.looked += looked;
    page.backTo = reached?.createdAt;
    if (now() > deadline) break;
  }
  return page;
}

/** Running jobs may be the oldest of a long backlog, so they are found by their claims. */
async function* slicesOf(
  session: Session,
  select: string,
  filter: JobFilter,
  limit: number,
): AsyncGenerator<Slice<Row>> {
  if (filter.status !== 'running') return yield* scanJobs(session, select, filter, limit);
  const { sql, values } = whereClause(filter);
  const statement = `${select} where id = any (${CLAIMED_IDS}) and ${sql} order by id desc limit ${limit}`;
  yield { items: await session.query(statement, values), looked: 0, reached: null };
}
