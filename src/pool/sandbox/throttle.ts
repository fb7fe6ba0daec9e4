import type { Readable } from 'node:stream';
import { now } from '../../util/clock.ts';

/** Of the worker's time. */
const SHARE = 0.1;
/** In milliseconds: what a burst may take before the share applies. */
const BURST = 100;

/** Stops reading from a child that talks so much that the worker would do little else. */
export class Throttle {
  readonly #streams: readonly Readable[];
  /** When the time spent so far will have been earned. */
  #earnedAt = 0;
  #timer: NodeJS.Timeout | undefined;
  #released = false;

  constructor(streams: readonly Readable[]) {
    this.#streams = streams;
  }

  /** Counts the time from `since` until now. */
  charge(since: number): void {
    this.#earnedAt = Math.max(this.#earnedAt, since) + (now() - since) / SHARE;
    const wait = this.#earnedAt - now() - BURST / SHARE;
    if (wait <= 0 || this.#released) return;
    for (const stream of this.#streams) stream.pause();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#resume(), wait);
  }

  /** For good, once the child is dead and its pipes hold all that there will be. */
  release(): void {
    this.#released = true;
    clearTimeout(this.#timer);
    this.#resume();
  }

  #resume(): void {
    for (const stream of this.#streams) stream.resume();
  }
}
