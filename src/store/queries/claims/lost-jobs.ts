import type { JobSettings } from '../../../job/options/job-options.ts';
import type { ClaimId } from '../../../job/rules/outcome.ts';
import type { Policy } from '../../../job/rules/policy.ts';
import { queryJson, queryValue, type Session } from '../../connection/session.ts';

export interface RevokedWorker {
  id: number;
  host: string;
  pid: number;
  policies: Record<string, Policy>;
}

export interface HeldJob extends ClaimId {
  task: string;
  attempt: number;
  options: JobSettings | null;
}

/**
 * Revokes the leases that have run out. One that is longer than the caller has been connected is spared: after an
 * outage of the database, its worker has not yet had the time to renew it.
 */
export function revokeExpiredLeases(session: Session, connectedFor: number): Promise<RevokedWorker[]> {
  return queryJson(
    session,
    `update runner.workers set epoch = null
     where expires_at <= runner.now() and lease <= runner.ms($1)
     returning json_build_object('id', id, 'host', host, 'pid', pid, 'policies', policies)`,
    [connectedFor],
  );
}

export function jobsHeldBy(session: Session, { id }: { id: number }): Promise<HeldJob[]> {
  return queryJson(
    session,
    `select json_build_object('id', id::text, 'token', token, 'task', task, 'attempt', attempt, 'options', options)
     from runner.jobs_held_by($1)`,
    [id],
  );
}

export async function hasLostJobs(session: Session): Promise<boolean> {
  const found = await queryValue(
    session,
    `select 1 from runner.workers as worker
     where expires_at <= runner.now()
       and (select 1 from runner.jobs_held_by(worker.id) limit 1) is not null
     limit 1`,
  );
  return found !== undefined;
}
