import type { Logger } from 'pino';
import { describeFailure } from '../../job/errors/capture.ts';
import { UnknownTaskError } from '../../job/errors/classes.ts';
import type { Failure } from '../../job/rules/decide.ts';
import { outcomeOf } from '../../job/rules/outcome.ts';
import { jobPolicy, NO_TASK } from '../../job/rules/policy.ts';
import type { Database } from '../../store/connection/database.ts';
import type { LaneHead } from '../../store/queries/claims/lane.ts';
import { settle } from '../../store/queries/claims/settle-and-claim.ts';
import { claimUnknownJobs } from '../../store/queries/claims/unknown-jobs.ts';
import { knownTaskNames } from '../../store/queries/workers/tasks.ts';
import { now } from '../../util/clock.ts';
import type { OutcomeEvents } from '../settle/outcome-events.ts';

const BATCH = 2000;

export function unknownTaskFailure(task: string): Failure {
  const message = `No worker has a module for the task "${task}"`;
  return { cause: 'unknown-task', error: describeFailure(UnknownTaskError.name, message) };
}

/** Fails the jobs in `lanes` that have been due for `grace` under a name that no worker has ever had. */
export async function failUnknownJobs(
  database: Database,
  lanes: LaneHead[],
  grace: number,
  log: Logger,
  events: OutcomeEvents,
  signal: AbortSignal,
): Promise<void> {
  const overdue = lanes.filter(({ dueAt }) => dueAt <= now() - grace);
  if (overdue.length === 0) return;
  const known = new Set(await knownTaskNames(database));
  for (const lane of overdue.filter(({ task }) => !known.has(task))) {
    const failure = unknownTaskFailure(lane.task);
    for (let count = BATCH; count === BATCH && !signal.aborted; ) {
      const outcomes = await database.transaction(async (session) => {
        const failed = (await claimUnknownJobs(session, lane, grace, BATCH)).map((job) =>
          outcomeOf(
            { ...job, task: lane.task, attempt: 1, policy: jobPolicy(NO_TASK, job.options) },
            { kind: 'failed', failure },
          ),
        );
        await settle(session, failed);
        return failed;
      });
      events.onStored(outcomes);
      count = outcomes.length;
      if (count > 0) log.error({ task: lane.task, count }, '%s, so its jobs have failed', failure.error.message);
    }
  }
}
