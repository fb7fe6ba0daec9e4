import type { ClaimId } from '../../../job/rules/outcome.ts';
import { callForValue, callFunction } from '../../connection/call-function.ts';
import type { Session } from '../../connection/session.ts';
import type { Registration } from '../workers/workers.ts';

/** Returns how many of `ids` it has cancelled, or has marked for their workers to kill. */
export async function cancelJobs(session: Session, ids: string[]): Promise<number> {
  return Number(await callForValue(session, 'cancel_jobs', { ids }));
}

export async function cancelledClaims(session: Session, { id }: Registration): Promise<ClaimId[]> {
  const rows = await callFunction(session, 'cancelled_claims', { worker: id }, ['cancelled_claims']);
  return rows.map((row) => JSON.parse(row.cancelled_claims as string));
}
