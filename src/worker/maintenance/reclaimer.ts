import type { Logger } from 'pino';
import { describeFailure } from '../../job/errors/capture.ts';
import { WorkerCrashedError } from '../../job/errors/classes.ts';
import type { Failure } from '../../job/rules/decide.ts';
import { outcomeOf } from '../../job/rules/outcome.ts';
import { jobPolicy, type Policy } from '../../job/rules/policy.ts';
import type { Session } from '../../store/connection/session.ts';
import { jobsHeldBy, revokeExpiredLeases } from '../../store/queries/claims/lost-jobs.ts';
import { settle } from '../../store/queries/claims/settle-and-claim.ts';
import { removeRevokedWorkers } from '../../store/queries/workers/workers.ts';
import { logOutcome } from '../monitor/log.ts';
import type { OutcomeEvents } from '../settle/outcome-events.ts';

export function lostFailure(message: string, args?: object): Failure {
  return { cause: 'lost', error: describeFailure(WorkerCrashedError.name, message, args) };
}

/** Settles the jobs of workers whose leases have run out. Several workers may do so at once: the writes are fenced. */
export async function reclaimLostJobs(
  database: Session,
  connectedFor: number,
  log: Logger,
  events: OutcomeEvents,
): Promise<void> {
  const workers = await revokeExpiredLeases(database, connectedFor);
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
