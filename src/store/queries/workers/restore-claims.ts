import type { Claim, ClaimId } from '../../../job/rules/outcome.ts';
import { callForValue } from '../../connection/call-function.ts';
import type { Session } from '../../connection/session.ts';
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
    maxAttempts: policy.maxAttempts,
    keyed: policy.key !== undefined,
  }));
  const args = { worker, own_ids: [worker, ...formerIds], claims: JSON.stringify(given), age };
  return JSON.parse((await callForValue(session, 'restore_claims', args)) as string);
}
