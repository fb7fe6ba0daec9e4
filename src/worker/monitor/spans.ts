import { TaskException } from '../../job/errors/exception.ts';
import { startSpan } from '../../job/options/tracing.ts';
import type { Outcome } from '../../job/rules/outcome.ts';
import type { ClaimedJob } from '../../pool/types.ts';

/** The worker makes an attempt's span, since a child that is killed could not end it. The job's own spans nest in it. */
export function beginSpan(job: ClaimedJob): void {
  job.span = startSpan('process', job.task, job.policy.trace);
  if (job.span) job.policy = { ...job.policy, trace: job.span.carrier };
}

export function endSpan({ span, id, attempt }: ClaimedJob, outcome: Outcome): void {
  if (!span) return;
  const attributes = { 'messaging.message.id': id, 'runner.attempt': attempt, 'runner.outcome': outcome.kind };
  if (outcome.kind !== 'failed') return span.end(attributes);
  const { cause, error } = outcome.failure;
  const details = { 'runner.outcome': outcome.decision.status, 'runner.cause': cause, 'error.type': error.type };
  span.end({ ...attributes, ...details }, String(new TaskException(error)));
}
