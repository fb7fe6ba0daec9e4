// What workers report about their children and their throughput, for the dashboard.
import { queryJson, type Session } from '../connection/session.ts';
import { LIVE_POLICIES } from '../queries/workers/live-policies.ts';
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
  /** How many other jobs it runs beside that one. */
  more?: number;
}

export interface WorkerState {
  id: number;
  host: string;
  pid: number;
  /** A `silent` one has missed two heartbeats. A `lost` one's lease has run out. */
  state: 'live' | 'silent' | 'lost';
  /** Its last heartbeat. */
  seenAt: string;
  /** Null if it serves them all. */
  queues: string[] | null;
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

/** Figures for `count` periods of `length` milliseconds, oldest first. The last is the one that is under way. */
export function readActivity(
  session: Session,
  count: number,
  length: number,
): Promise<(ActivityCounts & { at: string })[]> {
  const current = `date_bin(runner.ms($2), runner.now(), 'epoch')`;
  return queryJson(
    session,
    `with sums as (
       select date_bin(runner.ms($2), at, 'epoch') as at, sum(completed) as completed, sum(failed) as failed,
         sum(waited) as waited, max(longest_wait) as longest_wait
       from runner.activity where at >= ${current} - runner.ms($2) * ($1::integer - 1) group by 1
     )
     select json_build_object(
       'at', at, 'completed', coalesce(completed, 0), 'failed', coalesce(failed, 0), 'waited', coalesce(waited, 0),
       'longestWait', coalesce(longest_wait, 0)
     )
     from (select ${current} - runner.ms($2) * back as at from generate_series(0, $1::integer - 1) as back) as period
     left join sums using (at)
     order by at`,
    [count, length],
  );
}

/** Those that have not stopped by themselves. One that is lost is listed until 15 minutes after its jobs were reclaimed. */
export function readWorkers(session: Session): Promise<WorkerState[]> {
  return queryJson(
    session,
    `select json_build_object(
       'id', id, 'host', host, 'pid', pid, 'state', state, 'seenAt', seen_at, 'queues', queues, 'children', array(
         select child || jsonb_build_object('startedAt', (
           select started_at from runner.unfinished_jobs where id = (child -> 'job' ->> 'id')::bigint and status = 'running'
         ))
         from jsonb_array_elements(children) as child
       )
     )
     from (
       select id, host, pid, expires_at - lease as seen_at, queues, children, case
         when epoch is null or expires_at < runner.now() then 'lost'
         when expires_at - lease / 2 < runner.now() then 'silent'
         else 'live'
       end as state
       from runner.workers where not stopped
       union all
       select id, host, pid, seen_at, '{}', '[]', 'lost' from runner.lost_workers where lost_at > runner.now() - interval '15 minutes'
     ) as worker
     order by id`,
  );
}

/** Which tasks the live workers have, and which queues they serve. Workers that are alike in both give one entry. */
export function readCoverage(session: Session): Promise<{ tasks: string[]; queues: string[] | null }[]> {
  return queryJson(
    session,
    `select distinct jsonb_build_object('tasks', array_agg(name order by name), 'queues', queues)
     from ${LIVE_POLICIES} as live join runner.workers on id = worker group by id`,
  );
}
