import type { Logger } from 'pino';
import { messageOf } from '../../job/errors/classes.ts';
import { isPermanent } from '../../store/connection/error-kinds.ts';
import { now } from '../../util/clock.ts';

/** When to stop trying again, after errors that retrying cannot fix. */
export interface GiveUp {
  /** In milliseconds. */
  after: number;
  onGiveUp(error: unknown): void;
}

/** Logs the start and the end of a run of failures, not each one. */
export class FailureLog {
  readonly #log: Logger;
  readonly #activity: string;
  readonly #giveUp: GiveUp | undefined;
  #last: string | undefined;
  #permanentSince: number | undefined;

  constructor(log: Logger, activity: string, giveUp?: GiveUp) {
    this.#giveUp = giveUp;
    this.#log = log;
    this.#activity = activity;
  }

  failed(error: unknown): void {
    const message = messageOf(error);
    if (message !== this.#last) this.#log.warn('%s failed, and will be tried again. %s', this.#activity, message);
    this.#last = message;
    this.#permanentSince = isPermanent(error) ? (this.#permanentSince ?? now()) : undefined;
    if (this.#giveUp && now() - (this.#permanentSince ?? Infinity) >= this.#giveUp.after) this.#giveUp.onGiveUp(error);
  }

  succeeded(): void {
    if (this.#last !== undefined) this.#log.info('%s works again', this.#activity);
    this.#last = undefined;
    this.#permanentSince = undefined;
  }
}
