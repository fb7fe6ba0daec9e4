import type { Logger } from 'pino';
import type { Outcome } from '../job/outcome.ts';
import { findSuperseded } from '../store/outcomes.ts';
import type { Session } from '../store/session.ts';
import type { Listeners } from './events.ts';
import { TroubleLog } from './log.ts';
import { Pump } from './pump.ts';

export interface Counter {
  count(outcome: Outcome): void;
}

/** Tells of outcomes that have been stored. Listeners are spared those that a reclaim or a cancel has superseded. */
export class Herald {
  readonly #listeners: Listeners;
  readonly #counters: Counter[];
  readonly #stored: Outcome[] = [];
  readonly #pump: Pump;
  readonly #tell: () => Promise<void> | undefined;

  constructor(listeners: Listeners, counters: Counter[], session: Session, log: Logger) {
    const tell = async (outcomes: Outcome[]) => {
      const superseded = await findSuperseded(session, outcomes);
      this.#stored.splice(0, outcomes.length);
      for (const outcome of outcomes) if (!superseded.has(outcome)) listeners.tell(outcome, log);
    };
    this.#listeners = listeners;
    this.#counters = counters;
    this.#tell = () => (this.#stored.length > 0 ? tell([...this.#stored]) : undefined);
    this.#pump = new Pump(this.#tell, new TroubleLog(log, 'Telling listeners'));
  }

  get quiet(): boolean {
    return this.#stored.length === 0;
  }

  hear(outcomes: readonly Outcome[]): void {
    for (const counter of this.#counters) for (const outcome of outcomes) counter.count(outcome);
    if (this.#listeners.isEmpty) return;
    for (const outcome of outcomes)
      if (outcome.kind === 'completed' || outcome.kind === 'failed') this.#stored.push(outcome);
    this.#pump.wake();
  }

  async close(): Promise<void> {
    await this.#pump.close();
    await this.#tell()?.catch(() => {});
  }
}
