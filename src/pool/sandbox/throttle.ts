import type { Readable } from 'node:stream';
import { now } from '../../util/clock.ts';

/** The fraction of the worker's time that reading from one sandbox may take. */
const MAX_TIME_SHARE = 0.1;
/** How many milliseconds of reading are allowed in a burst, before that fraction applies. */
const BURST = 100;

/** Pauses reading from a child that writes so much that the worker would do little else. */
export class Throttle {
  readonly #streams: readonly Readable[];
  /** When the time spent so far will be back within the allowed fraction. */
  #refilledAt = 0;
  #timer: NodeJS.Timeout | undefined;
  #released = false;

  constructor(streams: readonly Readable[]) {
    this.#streams = streams;
  }

  /** Counts the time from `since` until now. */
  charge(since: number): void {
    this.#refilledAt = Math.max(this.#refilledAt, since) + (now() - since) / MAX_TIME_SHARE;
    const wait = this.#refilledAt - now() - BURST / MAX_TIME_SHARE;
    if (wait <= 0 || this.#released) return;
    for (const stream of this.#streams) stream.pause();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#resume(), wait);
  }

  /** Stops throttling for good. Call it once the child is dead, when its pipes can receive no more. */
  release(): void {
    this.#released = true;
    clearTimeout(this.#timer);
    this.#resume();
  }

  #resume(): void {
    for (const stream of this.#streams) stream.resume();
  }
}
