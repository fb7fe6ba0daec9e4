import { UsageError } from '../job/errors.ts';
import type { JobStore } from '../job/host.ts';
import { type Ending, type Outcome, outcomeOf } from '../job/outcome.ts';
import { jobPolicy, NO_TASK } from '../job/policy.ts';
import { MAX_DURATION } from '../job/time.ts';
import type { TaskModule, Work } from '../pool/work.ts';
import { cancelledClaims } from '../store/cancel-jobs.ts';
import { jobStore } from '../store/job-store.ts';
import type { LaneHead } from '../store/lane.ts';
import type { Session } from '../store/session.ts';
import { settle, settleAndClaim } from '../store/settle-and-claim.ts';
import { type Registration, registerWorker } from '../store/workers.ts';
import { unknownTaskFailure } from '../worker/upkeep/unknown-tasks.ts';
import type { Executor } from './executor.ts';
import { laterEnding, laterJob } from './later.ts';
import { pickTurn, spendStart } from './schedule.ts';

/** A worker that takes one job at a time, when told to: the same claim, retry decision and settle as a real one. */
export class Processor {
  /** Milliseconds by which its clock is ahead of the database's. */
  skew = 0;
  readonly executor: Executor;
  readonly #session: Session;
  readonly #onStored: (outcome: Outcome) => void;
  #registration: Registration | undefined;
  #busy = false;

  constructor(session: Session, executor: Executor, onStored: (outcome: Outcome) => void) {
    this.#session = session;
    this.executor = executor;
    this.#onStored = onStored;
  }

  /** Runs the next job that is due within `reach` of the database's clock, and gives its id and how its turn ended. */
  async step(reach: number): Promise<{ id: string; ending: Ending } | undefined> {
    if (this.#busy) throw new UsageError('This TestQueue is processing already. Await that call first');
    this.#busy = true;
    try {
      for (;;) {
        const turn = await pickTurn(this.#session, this.skew, Math.max(reach, this.skew));
        if (!turn) return undefined;
        this.skew = turn.skew;
        const module = await this.executor.find(turn.head.task);
        const rateLimit = module?.policy.rateLimit;
        if (!rateLimit || (await spendStart(this.#session, turn, rateLimit)))
          return await this.#take(turn.head, module);
      }
    } finally {
      this.#busy = false;
    }
  }

  /** Stops the running attempt, if its job has been cancelled. */
  async noteCancellations(): Promise<void> {
    if (this.#registration && (await cancelledClaims(this.#session, this.#registration)).length > 0)
      this.executor.cancel();
  }

  async #take(head: LaneHead, module: TaskModule | undefined): Promise<{ id: string; ending: Ending }> {
    this.#registration ??= await registerWorker(this.#session, MAX_DURATION);
    const { task } = head;
    const policy = module?.policy ?? NO_TASK;
    const request = { head, slots: 1, prefetch: 0, maxAttempts: policy.maxAttempts };
    const [job] = (await settleAndClaim(this.#session, [], this.#registration, [request])).claims.flatMap(
      ({ jobs }) => jobs,
    );
    if (!job) throw new Error(`Job ${head.id} could not be claimed`);

    const claim = { ...job, task, policy: jobPolicy(policy, job.options) };
    const ending: Ending = module
      ? await this.#run({ ...claim, module })
      : { kind: 'failed', failure: unknownTaskFailure(task) };
    const outcome = outcomeOf(claim, laterEnding(ending, this.skew));
    await settle(this.#session, [outcome]);
    this.#onStored(outcome);
    return { id: job.id, ending };
  }

  #run(work: Work): Promise<Ending> {
    const store = jobStore(this.#session, work);
    const saveStep: JobStore['saveStep'] = (name, result, chained) =>
      store.saveStep(
        name,
        result,
        chained.map((job) => laterJob(job, this.skew)),
      );
    return this.executor.run(work, { ...store, saveStep });
  }
}
