import { UsageError } from '../job/errors.ts';
import type { JobStore } from '../job/host.ts';
import { laterEnding, laterJob } from '../job/later.ts';
import { type Ending, outcomeOf } from '../job/outcome.ts';
import { jobPolicy, NO_TASK } from '../job/policy.ts';
import { MAX_DURATION } from '../job/time.ts';
import type { Work } from '../pool/work.ts';
import { exchange } from '../store/exchange.ts';
import { jobStore } from '../store/job-store.ts';
import type { Session } from '../store/session.ts';
import { type Registration, registerWorker } from '../store/workers.ts';
import { unknownTaskFailure } from '../worker/upkeep/unknown-tasks.ts';
import type { Executor } from './executor.ts';
import { nextTurn } from './schedule.ts';

/** A worker that takes one job at a time, when told to: the same claim, retry decision and settle as a real one. */
export class Processor {
  /** Milliseconds by which its clock is ahead of the database's. */
  skew = 0;
  readonly #session: Session;
  readonly #executor: Executor;
  #registration: Registration | undefined;
  #busy = false;

  constructor(session: Session, executor: Executor) {
    this.#session = session;
    this.#executor = executor;
  }

  /** Runs the next job that is due within `reach` of the database's clock, and gives its id and how its turn ended. */
  async step(reach: number): Promise<{ id: string; ending: Ending } | undefined> {
    if (this.#busy) throw new UsageError('This TestQueue is processing already. Await that call first');
    this.#busy = true;
    try {
      const turn = await nextTurn(this.#session, this.skew, Math.max(reach, this.skew));
      if (!turn) return undefined;
      this.skew = turn.skew;
      this.#registration ??= await registerWorker(this.#session, MAX_DURATION);
      const module = await this.#executor.find(turn.head.task);
      const { maxAttempts } = module?.policy ?? NO_TASK;
      const { claims } = await exchange(this.#session, [], this.#registration, [
        { head: turn.head, slots: 1, ahead: 0, maxAttempts },
      ]);
      const [job] = claims.flatMap(({ jobs }) => jobs);
      if (!job) throw new Error(`Job ${turn.head.id} could not be claimed`);

      const claim = { ...job, policy: jobPolicy(module?.policy ?? NO_TASK, job.options) };
      const ending: Ending = module
        ? await this.#run({ ...claim, module })
        : { kind: 'failed', failure: unknownTaskFailure(turn.head.task) };
      await exchange(this.#session, [outcomeOf(claim, laterEnding(ending, this.skew))]);
      return { id: job.id, ending };
    } finally {
      this.#busy = false;
    }
  }

  #run(work: Work): Promise<Ending> {
    const store = jobStore(this.#session, work);
    const saveStep: JobStore['saveStep'] = (name, result, chained) =>
      store.saveStep(
        name,
        result,
        chained.map((job) => laterJob(job, this.skew)),
      );
    return this.#executor.run(work, { ...store, saveStep });
  }
}
