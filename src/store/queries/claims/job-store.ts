import { JobStateError } from '../../../job/errors/classes.ts';
import type { Claim } from '../../../job/rules/outcome.ts';
import type { JobStore } from '../../../job/runtime/host.ts';
import { callForValue } from '../../connection/call-function.ts';
import { queryValue, type Session } from '../../connection/session.ts';
import { followUpOfChain } from './follow-ups.ts';

/** What a running job reads and writes through `ctx`. Each call is safe to repeat after a lost reply. */
export function jobStore(session: Session, claim: Claim): JobStore {
  return {
    readStep: (name) =>
      queryValue(session, 'select result from runner.steps where job_id = $1 and name = $2', [claim.id, name]),
    async saveStep(name, result, chained) {
      const { json, payloads } = followUpOfChain(claim, chained);
      const args = { follow_up: JSON.stringify(json), payloads, step_name: name, step_result: result };
      if ((await callForValue(session, 'store_step', args)) === 't') return;
      throw new JobStateError(`Job ${claim.id} has been reclaimed, so its step "${name}" was not stored`);
    },
    async saveProgress(json) {
      await callForValue(session, 'store_progress', { job_id: claim.id, claim_token: claim.token, value: json });
    },
    async history({ round, calls, seen }) {
      const args = { workflow: claim.id, known_round: round, from_index: calls, after_place: seen };
      return (await callForValue(session, 'workflow_history', args)) as string;
    },
  };
}
