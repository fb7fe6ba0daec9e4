import type { Logger } from 'pino';
import type { Outcome } from '../../job/rules/outcome.ts';
import type { Session } from '../../store/connection/session.ts';
import { findSuperseded } from '../../store/queries/jobs/outcomes.ts';
import { FailureLog } from '../loops/failure-log.ts';
import { StepLoop } from '../loops/step-loop.ts';
import type { Listeners } from './listeners.ts';

export interface Counter {
  count(outcome: Outcome): void;
}

/** Counts stored outcomes, and emits their events. None is emitted for one that a reclaim or a cancel has superseded. */
export class OutcomeEvents {
  readonly #listeners: Listeners;
  readonly #counters: Counter[];
  readonly #stored: Outcome[] = [];
  readonly #loop: StepLoop;
  readonly #emitStored: () => Promise<void> | undefined;

  constructor(listeners: Listeners, counters: Counter[], session: Session, log: Logger) {
    const emit = async (outcomes: Outcome[]) => {
      const superseded = await findSuperseded(session, outcomes);
      this.#stored.splice(0, outcomes.length);
      for (const outcome of outcomes) if (!superseded.has(outcome)) listeners.emit(outcome, log);
    };
    this.#listeners = listeners;
    this.#counters = counters;
    this.#emitStored = () => (this.#stored.length > 0 ? emit([...this.#stored]) : undefined);
    this.#loop = new StepLoop(this.#emitStored, new FailureLog(log, 'Telling listeners'));
  }

  get isQuiet(): boolean {
    return this.#stored.length === 0;
  }

  onStored(outcomes: readonly Outcome[]): void {
    for (const counter of this.#counters) for (const outcome of outcomes) counter.count(outcome);
    if (this.#listeners.isEmpty) return;
    for (const outcome of outcomes)
      if (outcome.kind === 'completed' || outcome.kind === 'failed') this.#stored.push(outcome);
    this.#loop.wake();
  }

  async close(): Promise<void> {
    await this.#loop.close();
    await this.#emitStored()?.catch(() => {});
  }
}
