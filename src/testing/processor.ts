import { UsageError } from '../job/errors/classes.ts';
import { limitsOf } from '../job/options/limits.ts';
import { MAX_DURATION } from '../job/options/time.ts';
import { type Ending, type Outcome, outcomeOf } from '../job/rules/outcome.ts';
import { jobPolicy, NO_TASK } from '../job/rules/policy.ts';
import type { TaskModule } from '../pool/types.ts';
import type { Session } from '../store/connection/session.ts';
import { jobStore } from '../store/queries/claims/job-store.ts';
import { byPosition, type LaneHead, poll } from '../store/queries/claims/lane.ts';
import { type ClaimedRow, type ClaimReply, settle, settleAndClaim } from '../store/queries/claims/settle-and-claim.ts';
import { cancelledClaims } from '../store/queries/jobs/cancel-jobs.ts';
import { wakeSignalled } from '../store/queries/jobs/signals.ts';
import { type Registration, registerWorker, renewLease } from '../store/queries/workers/workers.ts';
import type { JobInput } from '../store/reports/job-inputs.ts';
import { type Ticked, tickSchedule, tickStoredSchedules } from '../worker/maintenance/ticks.ts';
import { unknownTaskFailure } from '../worker/maintenance/unknown-tasks.ts';
import type { AttemptRunner } from './attempt-runner.ts';
import { advanceClock, holdClock, readClock, releaseClock } from './clock.ts';
import { skipOneWait } from './shortcuts.ts';

/** What one look for work came to. Times are microseconds on the queue's clock. */
export type Step = { kind: 'ran'; id: string; ending: Ending } | { kind: 'idle'; until: number };

/** A worker that takes one job at a time, when told to: the same claim, limits, retries and schedules as a real one. */
export class Processor {
  readonly runner: AttemptRunner;
  readonly #session: Session;
  readonly #onStored: (outcome: Outcome, input: JobInput) => void;
  #registration: Registration | undefined;
  #busy = false;

  constructor(session: Session, runner: AttemptRunner, onStored: (outcome: Outcome, input: JobInput) => void) {
    this.#session = session;
    this.runner = runner;
    this.#onStored = onStored;
  }

  /** Runs the next job that is due, by priority and then by age. With none, it skips a retry's delay. */
  async step(): Promise<Step> {
    this.#refuseIfBusy();
    this.#busy = true;
    try {
      return await this.#runNext();
    } finally {
      this.#busy = false;
    }
  }

  holdClock(): Promise<number> {
    this.#refuseIfBusy();
    return holdClock(this.#session);
  }

  advanceClock(to: number): Promise<void> {
    return advanceClock(this.#session, to);
  }

  releaseClock(): Promise<void> {
    return releaseClock(this.#session);
  }

  /** Adds the jobs of the schedules that are due, and gives the time of the next tick. */
  async tickSchedules(): Promise<number> {
    let stored: Ticked;
    do stored = await tickStoredSchedules(this.#session);
    while (stored.nextAt <= stored.databaseTime);
    let next = stored.nextAt * 1000;
    for (const { name, policy } of await this.runner.modules()) {
      if (policy.cron) next = Math.min(next, (await tickSchedule(this.#session, name, policy.cron)).nextAt * 1000);
    }
    return next;
  }

  /** Stops the running attempt, if its job has been cancelled. */
  async noteCancellations(): Promise<void> {
    if (this.#registration && (await cancelledClaims(this.#session, this.#registration)).length > 0)
      this.runner.cancel();
  }

  #refuseIfBusy(): void {
    if (this.#busy) throw new UsageError('This TestQueue is processing already. Await that call first');
  }

  async #runNext(): Promise<Step> {
    /** By task: when its rate limit next allows a start. */
    const stalls = new Map<string, number>();
    for (;;) {
      const time = await readClock(this.#session);
      const found = await poll(this.#session);
      if (found.hasNewSignals) {
        await wakeSignalled(this.#session);
        continue;
      }
      const heads = found.heads.filter(({ task }) => !stalls.has(task));
      const [head] = heads
        .filter(({ runAt }) => runAt <= time)
        .sort((a, b) => a.priority - b.priority || byPosition(a, b));
      if (head) {
        const module = await this.runner.find(head.task);
        const { jobs, stall = 0 } = await this.#claim(head, module);
        if (jobs[0]) return this.#run(jobs[0], head, module);
        // With no stall, the claim has parked the jobs of a key at its limit, and the lane has a new head.
        if (stall > 0) stalls.set(head.task, time + Math.round(stall * 1000));
      } else if (!(await skipOneWait(this.#session))) {
        // A running clock may have reached a short retry delay since it was read, which left nothing to skip.
        if ((await readClock(this.#session)) >= firstOf(heads)) continue;
        return { kind: 'idle', until: Math.min(firstOf(heads), ...stalls.values()) };
      }
    }
  }

  async #claim(head: LaneHead, module: TaskModule | undefined): Promise<ClaimReply> {
    this.#registration ??= await registerWorker(this.#session, MAX_DURATION);
    const policy = module?.policy ?? NO_TASK;
    const request = { head, slots: 1, prefetch: 0, maxAttempts: policy.maxAttempts, limits: limitsOf(policy) };
    const [reply] = (await settleAndClaim(this.#session, [], this.#registration, [request])).claims;
    if (reply) return reply;
    // The clock has been moved past the end of the lease.
    await renewLease(this.#session, this.#registration);
    return this.#claim(head, module);
  }

  async #run(job: ClaimedRow, { task, queue }: LaneHead, module: TaskModule | undefined): Promise<Step> {
    const claim = { ...job, task, queue, policy: jobPolicy(module?.policy ?? NO_TASK, job.options) };
    const ending: Ending = module
      ? await this.runner.run({ ...claim, module }, jobStore(this.#session, claim))
      : { kind: 'failed', failure: unknownTaskFailure(task) };
    const outcome = outcomeOf(claim, ending);
    await settle(this.#session, [outcome]);
    this.#onStored(outcome, claim);
    return { kind: 'ran', id: job.id, ending };
  }
}

function firstOf(heads: LaneHead[]): number {
  return heads.reduce((first, { runAt }) => Math.min(first, runAt), Infinity);
}
