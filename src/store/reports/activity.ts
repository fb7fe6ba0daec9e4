// What workers report about their children and their throughput, for the dashboard.
import { queryJson, type Session } from '../connection/session.ts';
import type { Registration } from '../queries/workers/workers.ts';

export interface ActivityCounts {
  completed: number;
  /** Attempts, whether or not another follows. */
  failed: number;
  /** The milliseconds that those attempts waited between being due and being claimed, in all. */
  waited: number;
  longestWait: number;
}

export interface ChildState {
  pid?: number;
  job?: { id: string; task: string };
}

export interface WorkerState {
  id: number;
  host: string;
  pid: number;
  /** Its lease has run out. */
  silent: boolean;
  children: (ChildState & { startedAt: string | null })[];
}

export async function reportActivity(
  session: Session,
  { id }: Registration,
  { children, queues }: { children: string; queues: readonly string[] | undefined },
  counts: ActivityCounts,
): Promise<void> {
  await session.query(
    `with counted as (insert into runner.activity select runner.now(), $4, $5, $6, $7 where $4::integer + $5::integer > 0)
     update runner.workers set children = $2, queues = $3 where id = $1`,
    [id, children, queues, counts.completed, counts.failed, counts.waited, counts.longestWait],
  );
}

/** Sums for `count` periods of `length` milliseconds that have ended, oldest first. */
export function readActivity(
  session: Session,
  count: number,
  length: number,
): Promise<(ActivityCounts & { at: string })[]> {
  return queryJson(
    session,
    `with bounds as (select runner.ms($2) as length, date_bin(runner.ms($2), runner.now(), 'epoch') as last), sums as (
       select date_bin(length, at, 'epoch') as at, sum(completed) as completed, sum(failed) as failed, sum(waited) as waited
       from runner.activity, bounds where at >= last - length * $1::integer group by 1
     )
     select json_build_object('at', at, 'completed', coalesce(completed, 0), 'failed', coalesce(failed, 0), 'waited', coalesce(waited, 0))
     from (select last - length * back as at from bounds, generate_series(1, $1::integer) as back) as period left join sums using (at)
     order by at`,
    [count, length],
  );
}

export function readWorkers(session: Session): Promise<WorkerState[]> {
  return queryJson(
    session,
    `select json_build_object('id', id, 'host', host, 'pid', pid, 'silent', expires_at < runner.now(), 'children', array(
       select child || jsonb_build_object('startedAt', (select started_at from runner.unfinished_jobs where id = (child -> 'job' ->> 'id')::bigint and status = 'running'))
       from jsonb_array_elements(children) as child
     ))
     from runner.workers order by id`,
  );
}
