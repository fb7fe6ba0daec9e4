import type { NewJob } from '../../../job/options/new-job.ts';
import { withTrace } from '../../../job/options/tracing.ts';
import type { Suspension } from '../../../job/rules/follow-ups.ts';
import type { ClaimId } from '../../../job/rules/outcome.ts';
import { explicitTtl, type Policy } from '../../../job/rules/policy.ts';
import { packJobs } from '../jobs/add-jobs.ts';

/** The jobs and calls that an attempt has asked for, as `add_chained_jobs` and `store_suspension` take them. */
export interface FollowUp {
  json: object;
  payloads: string;
}

type Parent = ClaimId & { policy: Policy };

export function followUpOfChain(parent: Parent, jobs: NewJob[]): FollowUp {
  const { envelopes, picks, payloads } = packJobs(jobs);
  const json = {
    ...inheritanceOf(parent),
    envelopes: envelopes.map((text) => withTrace(JSON.parse(text), parent.policy.trace)),
    picks: `{${picks.join()}}`,
  };
  return { json, payloads };
}

export function followUpOfSuspension(workflow: Parent, { calls, seen, outstanding }: Suspension): FollowUp {
  const { envelopes, picks } = packJobs(calls.flatMap((call) => ('job' in call ? [call.job] : [])));
  let steps = 0;
  const json = {
    ...inheritanceOf(workflow),
    seen,
    outstanding,
    envelopes: envelopes.map((text) => {
      const envelope = withTrace(JSON.parse(text), workflow.policy.trace);
      return { ...envelope, options: { ...envelope.options, workflow: workflow.id } };
    }),
    calls: calls.map((call) =>
      'job' in call ? { index: call.index, signature: call.signature, pick: picks[steps++] } : call,
    ),
  };
  return { json, payloads: calls.map((call) => ('job' in call ? call.job.payload : '')).join('\n') };
}

/** The ttls go as text, since JSON has no Infinity. */
function inheritanceOf({ id, token, policy }: Parent): object {
  return {
    id,
    token,
    ttl: explicitTtl(policy, 'completed')?.toString(),
    errorTtl: explicitTtl(policy, 'dead')?.toString(),
  };
}
