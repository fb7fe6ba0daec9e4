import { type Decision, decide, type Failure } from './decide.ts';
import type { Policy } from './policy.ts';
import type { ChainedJob, Suspension } from './sequel.ts';

/** How a claimed job's turn ended. A result is JSON text. */
export type Ending = (
  | { kind: 'completed'; result: string; chained?: ChainedJob[] }
  | { kind: 'failed'; failure: Failure; usage?: Usage }
  | { kind: 'suspended'; suspension: Suspension }
  | { kind: 'unstarted' }
) & {
  /** The end of what it printed and logged. */
  output?: string;
};

/** In milliseconds and bytes. */
export interface Usage {
  duration: number;
  peakMemory?: number;
}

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
    | (Extract<Ending, { kind: 'failed' }> & { decision: Decision; policy: Policy })
    | Extract<Ending, { kind: 'unstarted' }>
  );

export function outcomeOf({ id, token, attempt, policy }: JudgedClaim, ending: Ending): Outcome {
  switch (ending.kind) {
    case 'completed':
      return {
        kind: 'completed',
        id,
        token,
        policy,
        result: ending.result,
        chained: ending.chained,
        output: ending.output,
      };
    case 'failed':
      return { ...ending, id, token, policy, decision: decide(ending.failure, attempt, policy) };
    case 'suspended':
      return { ...ending, id, token, policy };
    case 'unstarted':
      return { ...ending, id, token };
  }
}
