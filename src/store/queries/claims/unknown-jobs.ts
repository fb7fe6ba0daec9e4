import type { JobSettings } from '../../../job/options/job-options.ts';
import type { ClaimId } from '../../../job/rules/outcome.ts';
import { queryJson, type Session } from '../../connection/session.ts';
import type { Lane } from './lane.ts';

/** Claims a lane's jobs that have been due for `grace`, if its task is unknown. Settle them in the same transaction. */
export function claimUnknownJobs(
  session: Session,
  { task, queue, priority }: Lane,
  grace: number,
  limit: number,
): Promise<(ClaimId & { options: JobSettings | null })[]> {
  return queryJson(
    session,
    `update runner.unfinished_jobs set status = 'running', token = runner.next_token(token), attempt = attempt + 1
     where not exists (select from runner.tasks where name = $1) and ctid = any (array(
       select ctid from runner.unfinished_jobs as job
       where runner.is_in_lane(job, $1, $2, $3)
         and run_at <= runner.now() - runner.ms($4) and created_at <= runner.now() - runner.ms($4)
       order by run_at, id limit $5 for update skip locked
     ))
     returning json_build_object('id', id::text, 'token', token, 'options', options)`,
    [task, queue, priority, grace, limit],
  );
}
