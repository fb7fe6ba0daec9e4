import type { Claim, ClaimId } from '../../../job/rules/outcome.ts';
import { queryJson, type Session } from '../../connection/session.ts';
import type { Registration } from './workers.ts';

export interface Restoration {
  restored: ClaimId[];
  /** Those that another worker has claimed in their place. */
  rerun: ClaimId[];
}

/**
 * Makes again those of `claims` that a failover has undone, if their jobs still wait. All of them were made at least
 * `age` milliseconds ago, so a younger job with one of their ids is another job.
 */
export async function restoreClaims(
  session: Session,
  { id: worker, formerIds }: Registration,
  claims: Claim[],
  age: number,
): Promise<Restoration> {
  const given = claims.map(({ id, token, task, attempt, policy }) => ({
    id,
    token,
    task,
    attempt,
    most: policy.maxAttempts,
  }));
  const [restoration] = await queryJson<Restoration>(
    session,
    `with given as (
       select * from jsonb_to_recordset($2) as given (id bigint, token integer, task text, attempt integer, most integer)
     ), found as (
       select given.*, job.token as stored_token, job.worker_id from given cross join lateral (
         select token, worker_id from runner.jobs
         where id = given.id and task = given.task and created_at <= runner.now() - runner.ms($3) limit 1
       ) as job
     ), restored as (
       update runner.jobs as job
       set status = 'running', worker_id = $1, token = found.token, attempt = found.attempt, max_attempts = found.most,
         started_at = runner.now(), run_at = coalesce(parked_at, run_at), parked_at = null
       from found
       where job.id = found.id and found.stored_token < found.token and job.token < found.token
         and job.status in ('pending', 'retrying')
       returning job.id, job.token
     )
     select json_build_object(
       'restored', array(select json_build_object('id', id::text, 'token', token) from restored),
       'rerun', array(
         select json_build_object('id', id::text, 'token', token) from found
         where stored_token = token and worker_id <> all ($4::integer[])
       )
     )`,
    [worker, JSON.stringify(given), age, [worker, ...formerIds]],
  );
  return restoration as Restoration;
}
