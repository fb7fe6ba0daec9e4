import type { Session } from '../../store/connection/session.ts';
import { type RelayState, relayNotices } from '../../store/queries/workers/notices.ts';
import { now } from '../../util/clock.ts';

// In milliseconds.
const INTERVAL = 10;
const LONGEST_INTERVAL = 250;
/** How long producers trust a relay. If its worker dies, the jobs that they add meanwhile are found by a poll. */
const TERM = 200;
/** A worker relays while it has heard of this many crowded commits within `TERM`. */
const LEAST_CROWDED = 20;

/** Sends producers' notices for them while many commit at once. announce_added.sql says why. */
export class Relay {
  readonly #session: Session;
  #state: RelayState = {};
  #crowded = 0;
  #countingSince = 0;
  #wantedUntil = 0;
  #termEndsAt: number | undefined;
  /** Set once the term has ended. Transactions with lower ids may have left notices, and may still be open. */
  #firstUnaffected: bigint | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Returns whether to call `step` now. */
  onCrowded(count = 1): boolean {
    if (now() - this.#countingSince > TERM) [this.#crowded, this.#countingSince] = [0, now()];
    this.#crowded += count;
    if (this.#crowded < LEAST_CROWDED) return false;
    this.#wantedUntil = now() + TERM;
    [this.#crowded, this.#countingSince] = [0, now()];
    return true;
  }

  /** Returns the milliseconds until the next call. */
  async step(): Promise<number> {
    const began = now();
    const isWanted = began < this.#wantedUntil;
    if (!isWanted && this.#termEndsAt === undefined) return Infinity;
    const { state, crowded, oldestOpen, next } = await relayNotices(this.#session, this.#state, isWanted ? TERM : null);
    this.#state = state;
    this.onCrowded(crowded);
    if (state.until !== undefined) [this.#termEndsAt, this.#firstUnaffected] = [now() + TERM, undefined];
    // Another worker is relaying.
    else this.#wantedUntil = isWanted ? 0 : this.#wantedUntil;
    if (this.#termEndsAt === undefined) return Infinity;
    if (began < this.#termEndsAt) return INTERVAL;

    this.#firstUnaffected ??= next;
    if (oldestOpen < this.#firstUnaffected) return Math.min(INTERVAL + began - this.#termEndsAt, LONGEST_INTERVAL);
    this.#termEndsAt = undefined;
    return INTERVAL;
  }
}
