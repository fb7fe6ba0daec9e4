import type { Logger } from 'pino';
import type { Outcome } from '../../job/rules/outcome.ts';
import type { Session } from '../../store/connection/session.ts';
import { findSuperseded } from '../../store/queries/jobs/outcomes.ts';
import { type JobInput, readJobInputs } from '../../store/reports/job-inputs.ts';
import { FailureLog } from '../loops/failure-log.ts';
import { StepLoop } from '../loops/step-loop.ts';
import type { Listeners } from './listeners.ts';

/** For a reclaimed job whose retention has already ended. */
const DELETED: JobInput = { payload: 'null' };

export interface Counter {
  count(outcome: Outcome): void;
}

/** Counts stored outcomes, and emits their events. None is emitted for one that a reclaim or a cancel has superseded. */
export class OutcomeEvents {
  readonly #listeners: Listeners;
  readonly #counters: Counter[];
  readonly #stored: Outcome[] = [];
  /** Of the jobs that this worker has run. Those of the jobs that it has only reclaimed are read from the database. */
  readonly #inputs = new WeakMap<Outcome, JobInput>();
  readonly #loop: StepLoop;
  readonly #emitStored: () => Promise<void> | undefined;

  constructor(listeners: Listeners, counters: Counter[], session: Session, log: Logger) {
    const emit = async (outcomes: Outcome[]) => {
      const superseded = await findSuperseded(session, outcomes);
      const unknown = outcomes.filter((outcome) => !this.#inputs.has(outcome));
      const read = await readJobInputs(
        session,
        unknown.map(({ id }) => id),
      );
      this.#stored.splice(0, outcomes.length);
      for (const outcome of outcomes.filter((each) => !superseded.has(each)))
        listeners.emit(outcome, this.#inputs.get(outcome) ?? read.get(outcome.id) ?? DELETED, log);
    };
    this.#listeners = listeners;
    this.#counters = counters;
    this.#emitStored = () => (this.#stored.length > 0 ? emit([...this.#stored]) : undefined);
    this.#loop = new StepLoop(this.#emitStored, new FailureLog(log, 'Telling listeners'));
  }

  get isQuiet(): boolean {
    return this.#stored.length === 0;
  }

  /** Keeps what the job's events will carry, since it may be deleted as soon as its outcome is stored. */
  onJudged(outcome: Outcome, { queue, payload }: JobInput): void {
    if (this.#listeners.wants(outcome)) this.#inputs.set(outcome, { queue, payload });
  }

  onStored(outcomes: readonly Outcome[]): void {
    for (const counter of this.#counters) for (const outcome of outcomes) counter.count(outcome);
    for (const outcome of outcomes) if (this.#listeners.wants(outcome)) this.#stored.push(outcome);
    if (this.#stored.length > 0) this.#loop.wake();
  }

  async close(): Promise<void> {
    await this.#loop.close();
    await this.#emitStored()?.catch(() => {});
  }
}
