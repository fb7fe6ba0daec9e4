import type { Claim } from '../job/outcome.ts';
import { queryJson, queryValue, type Session } from './session.ts';
import type { Registration } from './workers.ts';

/** Returns how many of `ids` it has cancelled, or has marked for their workers to kill. */
export async function cancelJobs(session: Session, ids: string[]): Promise<number> {
  return Number(await queryValue(session, 'select * from runner.cancel_jobs($1)', [ids]));
}

export function cancelledClaims(session: Session, { id }: Registration): Promise<Claim[]> {
  return queryJson(session, 'select * from runner.cancelled_claims($1)', [id]);
}
