import { hostname } from 'node:os';
import { queryJson, queryValue, type Session } from '../../connection/session.ts';
import { LIVE_POLICIES } from './live-policies.ts';

const HOST = hostname();

export interface Registration {
  id: number;
  /** Every claim names it. The worker raises it after a lost reply, so that a claim still in flight is refused. */
  epoch: number;
  /** The ids that this worker had under leases that were revoked. */
  formerIds: number[];
}

/** What a heartbeat learns. */
export interface Beat {
  /** How many workers are alive, this one included. */
  fleetSize: number;
  /** None of them has a longer lease than this one. */
  hasLongestLease: boolean;
  /** Differs after a failover or a restart, even one that a pooler has hidden. */
  server: string;
}

const BEAT = `(
  select json_build_object(
    'fleetSize', count(*) + 1,
    'hasLongestLease', coalesce(max(other.lease) <= workers.lease, true),
    'server', pg_postmaster_start_time()
  )
  from runner.workers as other where other.expires_at > runner.now() and other.id <> workers.id
)`;
/** A promoted standby that lacks a worker's row can give its id to another worker. */
const IS_OWN_ROW = 'id = $1 and host = $2 and pid = $3 and epoch is not null';

export async function registerWorker(
  session: Session,
  lease: number,
  formerIds: number[] = [],
): Promise<Registration & Beat> {
  const [[id, beat = ''] = []] = await session.query(
    `insert into runner.workers (host, pid, lease, expires_at)
     select $1, $2, runner.ms($3), runner.now() + runner.ms($3) from runner.skip_lost_ids()
     returning id, ${BEAT}`,
    [HOST, process.pid, lease],
  );
  return { id: Number(id), epoch: 0, formerIds, ...JSON.parse(beat) };
}

/** Gives nothing if the lease has been revoked. One that has only run out is renewed. */
export async function renewLease(session: Session, { id }: Registration): Promise<Beat | undefined> {
  const [beat] = await queryJson<Beat>(
    session,
    `update runner.workers set expires_at = runner.now() + lease where ${IS_OWN_ROW} returning ${BEAT}`,
    [id, HOST, process.pid],
  );
  return beat;
}

/** Gives nothing if the lease has been revoked. */
export async function readEpoch(session: Session, { id }: Registration): Promise<number | undefined> {
  const epoch = await queryValue(session, `select epoch from runner.workers where ${IS_OWN_ROW}`, [
    id,
    HOST,
    process.pid,
  ]);
  return epoch === undefined ? undefined : Number(epoch);
}

/** False unless the database was at the epoch `from`. Once this commits, it refuses any claim that names an earlier one. */
export async function moveToEpoch(session: Session, { id, epoch }: Registration, from: number): Promise<boolean> {
  const moved = await session.query('update runner.workers set epoch = $2 where id = $1 and epoch = $3 returning 1', [
    id,
    epoch,
    from,
  ]);
  return moved.length > 0;
}

export async function hasExpiredLeases(session: Session): Promise<boolean> {
  return (
    (await queryValue(session, 'select 1 from runner.workers where expires_at <= runner.now() limit 1')) !== undefined
  );
}

/** Gives the lease up. The row stays for as long as a job is running under it, so that it can be reclaimed. */
export async function releaseLease(session: Session, { id }: Registration): Promise<void> {
  await session.query(
    'update runner.workers set epoch = null, expires_at = runner.now(), stopped = true where id = $1',
    [id],
  );
  await removeRevokedWorkers(session);
}

/**
 * Deletes those that hold no job, and hands their tasks over to the workers that are alive. Jobs that they parked under
 * limits which others do not share are unparked, and a schedule that the others lack is forgotten. Those that
 * did not stop by themselves are noted for the dashboard.
 */
export async function removeRevokedWorkers(session: Session): Promise<void> {
  await session.query(
    `with removed as (
       delete from runner.workers as worker
       where epoch is null
         and (select 1 from runner.jobs_held_by(worker.id) limit 1) is null
       returning *
     ), lost as (
       insert into runner.lost_workers select id, host, pid, expires_at - lease, runner.now() from removed where not stopped
       on conflict do nothing
     ), forgotten as (
       delete from runner.lost_workers where id in (
         select id from runner.lost_workers where lost_at < runner.now() - interval '1 hour' for update skip locked
       )
     ), own as (
       select name, policy from removed, jsonb_each(policies) as own (name, policy)
     ), live as (
       select * from ${LIVE_POLICIES} as live where name in (select name from own)
     ), newest as (
       select distinct on (name) name, policy from live order by name, worker desc
     ), handed_over as (
       update runner.tasks as task set policy = newest.policy from newest
       where task.name = newest.name and task.name in (
         select name from runner.tasks join newest using (name) where tasks.policy <> newest.policy
         order by name for no key update of tasks
       )
     ), unscheduled as (
       delete from runner.schedules
       where is_module and task in (select name from live group by name having not bool_or(policy ? 'cron'))
     ), outdated as (
       select distinct name from own
       join (select name, policy from live union all select name, policy from runner.tasks) as other using (name)
       where runner.limits_in(own.policy) <> runner.limits_in(other.policy) order by name
     )
     select runner.unpark_task(name) from outdated`,
  );
}
