// Looks through the jobs a slice at a time, so that no statement takes long however few of them match.
import { now } from '../../util/clock.ts';
import type { Row, Session } from '../connection/session.ts';
import { type JobFilter, UNFINISHED_STATUSES, whereClause } from './filter.ts';

export interface Slice<Item> {
  items: Item[];
  /** How many jobs it has looked at. For the last slice it is unknown, and 0. */
  looked: number;
  /** The oldest of them: the next slice is `before` it. Null if no job is older. */
  reached: { id: string; createdAt: string } | null;
}

/** How many jobs the first slice has. A search reads payloads, which may be large. */
const FIRST_SIZE = { search: 1000, other: 10_000 };
const LARGEST_SIZE = 200_000;
/** In milliseconds: about how long a slice should take. */
const PACE = 150;

/** Gives the rows of `select`, a statement on the view `jobs`, for the newest `limit` jobs that match. */
export async function* scanJobs(
  session: Session,
  select: string,
  filter: JobFilter,
  limit: number,
): AsyncGenerator<Slice<Row>> {
  let { before } = filter;
  let size = filter.search === undefined ? FIRST_SIZE.other : FIRST_SIZE.search;
  for (let left = limit; left > 0; ) {
    const began = now();
    const reached = await jobAt(session, { ...filter, before }, size);
    const { sql, values } = whereClause({ ...filter, before }, reached?.id);
    const items = await session.query(`${select} where ${sql} order by id desc limit ${left}`, values);
    yield { items, looked: reached ? size : 0, reached };
    if (!reached) return;
    before = reached.id;
    left -= items.length;
    size = Math.ceil(Math.min((size * PACE) / (now() - began), size * 4, LARGEST_SIZE));
  }
}

/** The `rank`th newest of the jobs that the filter makes us read. An index spares the others. */
async function jobAt(session: Session, filter: JobFilter, rank: number): Promise<Slice<never>['reached']> {
  const { sql, values } = whereClause({ key: filter.key, before: filter.before });
  const [row] = await session.query(
    `select id, to_json(created_at) from runner.jobs where id = (
       select id from runner.jobs where ${scopeOf(filter)} and ${sql} order by id desc offset ${rank - 1} limit 1
     )`,
    values,
  );
  return row ? { id: row[0] as string, createdAt: JSON.parse(row[1] as string) } : null;
}

function scopeOf({ status, group }: JobFilter): string {
  if (status === 'completed') return 'is_finished';
  if (status !== undefined && UNFINISHED_STATUSES.includes(status)) return 'not is_finished';
  return (status ?? group) ? `is_finished and status in ('failed', 'crashed', 'cancelled')` : 'true';
}
