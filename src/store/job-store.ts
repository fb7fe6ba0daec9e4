import { JobStateError } from '../job/errors.ts';
import type { JobStore } from '../job/host.ts';
import type { JudgedClaim } from '../job/outcome.ts';
import { chainOf } from './sequels.ts';
import { queryValue, type Session } from './session.ts';

/** Each call is safe to repeat. */
export function jobStore(session: Session, claim: JudgedClaim): JobStore {
  return {
    readStep: (name) =>
      queryValue(session, 'select result from runner.steps where job_id = $1 and name = $2', [claim.id, name]),
    async saveStep(name, result, chained) {
      const { json, payloads } = chainOf(claim, chained);
      const values = [JSON.stringify(json), payloads, name, result];
      if ((await queryValue(session, 'select * from runner.save_step($1, $2, $3, $4)', values)) === 't') return;
      throw new JobStateError(`Job ${claim.id} has been reclaimed, so its step "${name}" was not stored`);
    },
    async saveProgress(json) {
      await session.query('select * from runner.store_progress($1, $2, $3)', [claim.id, claim.token, json]);
    },
    async history({ round, calls, seen }) {
      const values = [claim.id, round, calls, seen];
      return (await queryValue(session, 'select * from runner.workflow_history($1, $2, $3, $4)', values)) as string;
    },
  };
}
