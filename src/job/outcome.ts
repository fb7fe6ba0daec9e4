import { type Decision, decide, type Failure } from './decide.ts';
import type { Policy } from './policy.ts';
import type { ChainedJob, Suspension } from './sequel.ts';

/** How a claimed job's turn ended. A result is JSON text. */
export type Ending =
  | { kind: 'completed'; result: string; chained?: ChainedJob[] }
  | { kind: 'failed'; failure: Failure }
  | { kind: 'suspended'; suspension: Suspension }
  | { kind: 'unstarted' };

/** One claim of one job. No other claim of that job has the same token. */
export interface Claim {
  id: string;
  token: number;
}

export interface JudgedClaim extends Claim {
  attempt: number;
  policy: Policy;
}

/** What is written to settle a claim. */
export type Outcome = Claim &
  (
    | (Extract<Ending, { kind: 'completed' | 'suspended' }> & { policy: Policy })
    | { kind: 'failed'; failure: Failure; decision: Decision; policy: Policy }
    | { kind: 'unstarted' }
  );

export function outcomeOf({ id, token, attempt, policy }: JudgedClaim, ending: Ending): Outcome {
  switch (ending.kind) {
    case 'completed':
      return { kind: 'completed', id, token, policy, result: ending.result, chained: ending.chained };
    case 'failed':
      return { ...ending, id, token, policy, decision: decide(ending.failure, attempt, policy) };
    case 'suspended':
      return { ...ending, id, token, policy };
    case 'unstarted':
      return { ...ending, id, token };
  }
}
