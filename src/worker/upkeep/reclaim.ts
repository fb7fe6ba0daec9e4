import type { Logger } from 'pino';
import { describeFailure } from '../../job/capture.ts';
import type { Failure } from '../../job/decide.ts';
import { WorkerCrashedError } from '../../job/errors.ts';
import { outcomeOf } from '../../job/outcome.ts';
import { jobPolicy, type Policy } from '../../job/policy.ts';
import { jobsHeldBy, revokeExpiredLeases } from '../../store/lost-jobs.ts';
import type { Session } from '../../store/session.ts';
import { settle } from '../../store/settle-and-claim.ts';
import { removeRevokedWorkers } from '../../store/workers.ts';
import type { OutcomeEvents } from '../herald.ts';
import { logOutcome } from '../log.ts';

export function lostFailure(message: string, args?: object): Failure {
  return { cause: 'lost', error: describeFailure(WorkerCrashedError.name, message, args) };
}

/** Settles the jobs of workers whose leases have run out. Several workers may do so at once: the writes are fenced. */
export async function reclaimLostJobs(
  database: Session,
  inTouchFor: number,
  log: Logger,
  events: OutcomeEvents,
): Promise<void> {
  const workers = await revokeExpiredLeases(database, inTouchFor);
  for (const worker of workers) {
    const { host, pid, policies } = worker;
    const failure = lostFailure(`Its worker (pid ${pid} on ${host}) stopped sending heartbeats`, { host, pid });
    const outcomes = (await jobsHeldBy(database, worker)).map((job) => {
      const policy = jobPolicy(policies[job.task] as Policy, job.options);
      const outcome = outcomeOf({ ...job, policy }, { kind: 'failed', failure });
      logOutcome(log, outcome);
      return outcome;
    });
    await settle(database, outcomes);
    events.onStored(outcomes);
  }
  if (workers.length > 0) await removeRevokedWorkers(database);
}
