import type { TaskReport } from '../../../job/rules/policy.ts';
import { queryJson, type Session } from '../../connection/session.ts';
import type { Registration } from './workers.ts';

/** Records this worker's tasks, with the policies that another worker applies if it has to reclaim their jobs. */
export async function announceTasks(session: Session, { id }: Registration, tasks: TaskReport[]): Promise<void> {
  // Postgres text holds no U+0000, and jsonb no lone surrogate.
  const storable = tasks.map((task) => ({ ...task, problem: task.problem?.replace(/[\0\p{Cs}]/gu, '\ufffd') }));
  await session.query(
    `with given as (
       select * from jsonb_to_recordset($2) as given (name text, file text, policy jsonb, problem text)
     ), changed as (
       select distinct name from given join (
         select name, policy from runner.tasks
         union all select key, value from runner.workers, jsonb_each(policies) where id = $1
       ) as before using (name)
       where given.policy is not null and runner.limits_in(given.policy) <> runner.limits_in(before.policy)
       order by name
     ), known as (
       insert into runner.tasks as task (name, file, policy, problem, seen_at)
       select name, file, policy, problem, runner.now() from given order by name
       on conflict (name) do update
       set file = excluded.file, policy = coalesce(excluded.policy, task.policy), problem = excluded.problem, seen_at = runner.now()
     ), registered as (
       update runner.workers
       set policies = policies || coalesce((select jsonb_object_agg(name, policy) from given where policy is not null), '{}')
       where id = $1
     )
     select runner.unpark_task(name) from changed`,
    [id, JSON.stringify(storable)],
  );
}

/** Records that this worker no longer has these tasks, and unparks the jobs that its limits have held back. */
export async function retireTasks(session: Session, { id }: Registration, names: string[]): Promise<void> {
  await session.query(
    `with own as (
       select name, policy from runner.workers, jsonb_each(policies) as own (name, policy) where id = $1 and name = any ($2)
     ), retired as (
       update runner.workers
       set policies = policies || coalesce((select jsonb_object_agg(name, (policy - 'cron') || '{"retired": true}') from own), '{}')
       where id = $1
     )
     select runner.unpark_task(name) from (
       select name from own where policy ?| '{concurrency, rateLimit}' order by name collate "C"
     ) as limited`,
    [id, names],
  );
}

export function knownTasks(session: Session): Promise<TaskReport[]> {
  return queryJson(
    session,
    `select json_build_object('name', name, 'file', file, 'policy', policy, 'problem', problem)
     from runner.tasks order by name`,
  );
}

export async function knownTaskNames(session: Session): Promise<string[]> {
  return (await session.query('select name from runner.tasks')).flat();
}

export async function forgetTask(session: Session, name: string): Promise<boolean> {
  return (await session.query('delete from runner.tasks where name = $1 returning 1', [name])).length > 0;
}
