import { hostname } from 'node:os';
import { queryValue, type Session } from '../../connection/session.ts';

export interface Registration {
  id: number;
  /** Every claim names it. The worker raises it after a lost reply, so that a claim still in flight is refused. */
  epoch: number;
}

export async function registerWorker(session: Session, lease: number): Promise<Registration> {
  const id = await queryValue(
    session,
    `insert into runner.workers (host, pid, lease, expires_at)
     values ($1, $2, runner.ms($3), runner.now() + runner.ms($3)) returning id`,
    [hostname(), process.pid, lease],
  );
  return { id: Number(id), epoch: 0 };
}

/** False if the lease has been revoked. One that has only run out is renewed. */
export async function renewLease(session: Session, { id }: Registration): Promise<boolean> {
  const renewed = await session.query(
    'update runner.workers set expires_at = runner.now() + lease where id = $1 and epoch is not null returning id',
    [id],
  );
  return renewed.length > 0;
}

/** Once this commits, the database refuses any claim that names an earlier epoch. */
export async function moveToEpoch(session: Session, { id, epoch }: Registration): Promise<void> {
  await session.query('update runner.workers set epoch = $2 where id = $1 and epoch < $2', [id, epoch]);
}

/** Gives the lease up. The row stays for as long as a job is running under it, so that it can be reclaimed. */
export async function releaseLease(session: Session, { id }: Registration): Promise<void> {
  await session.query('update runner.workers set epoch = null, expires_at = runner.now() where id = $1', [id]);
  await removeRevokedWorkers(session);
}

/** Deletes those that hold no job. One whose limits for a task were outdated may have parked jobs, which are unparked. */
export async function removeRevokedWorkers(session: Session): Promise<void> {
  await session.query(
    `with removed as (
       delete from runner.workers as worker
       where epoch is null
         and (select 1 from runner.jobs where status = 'running' and worker_id = worker.id limit 1) is null
       returning policies
     ), outdated as (
       select distinct name from removed, jsonb_each(policies) as own (name, policy) join runner.tasks as task using (name)
       where runner.limits_in(own.policy) <> runner.limits_in(task.policy) order by name
     )
     select runner.unpark_task(name) from outdated`,
  );
}
