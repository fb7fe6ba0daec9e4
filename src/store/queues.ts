import type { QueueInfo } from '../job/job.ts';
import { queryJson, type Session } from './session.ts';

/** False if it was so already. */
export async function setPaused(session: Session, name: string, paused: boolean): Promise<boolean> {
  const change = paused
    ? 'insert into runner.paused_queues values ($1) on conflict do nothing'
    : 'delete from runner.paused_queues where name = $1';
  const rows = await session.query(
    `with changed as (${change} returning name) select runner.announce($2) from changed`,
    [name, JSON.stringify({ [paused ? 'paused' : 'resumed']: true })],
  );
  return rows.length > 0;
}

/** Those that are paused or have unfinished jobs. */
export function listQueues(session: Session): Promise<QueueInfo[]> {
  return queryJson(
    session,
    `select json_build_object(
       'name', name, 'paused', paused.name is not null,
       'due', coalesce(due, 0), 'scheduled', coalesce(scheduled, 0), 'running', coalesce(running, 0)
     )
     from (
       select queue as name, count(*) filter (where status = 'running') as running,
         count(*) filter (where status <> 'running' and coalesce(parked_at, run_at) <= now()) as due,
         count(*) filter (where status <> 'running' and coalesce(parked_at, run_at, 'infinity') > now()) as scheduled
       from runner.jobs where finished_at is null group by queue
     ) as busy full join runner.paused_queues as paused using (name)
     order by name`,
  );
}
