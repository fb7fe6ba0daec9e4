import type { ClaimId } from '../../../job/rules/outcome.ts';
import { callFunction } from '../../connection/call-function.ts';
import type { Session } from '../../connection/session.ts';
import type { Registration } from '../workers/workers.ts';

/** Returns how many of `ids` it has cancelled, or has marked for their workers to kill. It waits for locked jobs. */
export async function cancelJobs(session: Session, ids: string[]): Promise<number> {
  let count = 0;
  for (let left = ids; ; ) {
    const [row] = await callFunction(session, 'cancel_unlocked_jobs', { ids: left }, ['cancelled', 'busy']);
    count += Number(row?.cancelled);
    left = row?.busy?.match(/\d+/g) ?? [];
    if (left.length === 0) return count;
    // In a statement of its own, so that nobody waits for us while we wait.
    await session.query('select from runner.unfinished_jobs where id = $1 for update', [left[0]]);
  }
}

export async function cancelledClaims(session: Session, { id }: Registration): Promise<ClaimId[]> {
  const rows = await callFunction(session, 'cancelled_claims', { worker: id }, ['cancelled_claims']);
  return rows.map((row) => JSON.parse(row.cancelled_claims as string));
}
