import { type Decision, decide, type Failure } from './decide.ts';
import { explicitTtl, type Policy } from './policy.ts';

/** How a claimed job's turn in a child ended. */
export type Ending =
  | { kind: 'completed' /** JSON text. */; result: string }
  | { kind: 'failed'; failure: Failure }
  | { kind: 'unstarted' };

/** One claim of one job. No other claim of that job has the same token. */
export interface Claim {
  id: string;
  token: number;
}

/** What is written to settle a claim. `ttl` is in milliseconds, and absent where the job's inherited one applies. */
export type Outcome = Claim &
  (
    | { kind: 'completed'; result: string; ttl: number | undefined }
    | { kind: 'failed'; failure: Failure; decision: Decision; ttl: number | undefined }
    | { kind: 'unstarted' }
  );

export function outcomeOf(
  { id, token, attempt, policy }: Claim & { attempt: number; policy: Policy },
  ending: Ending,
): Outcome {
  switch (ending.kind) {
    case 'completed':
      return { kind: 'completed', id, token, result: ending.result, ttl: explicitTtl(policy, 'completed') };
    case 'failed': {
      const { failure } = ending;
      const decision = decide(failure, attempt, policy);
      return { kind: 'failed', id, token, failure, decision, ttl: explicitTtl(policy, 'dead') };
    }
    case 'unstarted':
      return { kind: 'unstarted', id, token };
  }
}
