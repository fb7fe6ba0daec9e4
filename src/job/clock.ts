// Taken now, before a task can replace it with a fake.
const { hrtime } = process;

/** Milliseconds on the machine's monotonic clock, which a worker and its children share. */
export function now(): number {
  const [seconds, nanoseconds] = hrtime();
  return seconds * 1000 + nanoseconds / 1e6;
}

const LONGEST_TIMER = 2 ** 31 - 1;

/**
 * Rings no later than the earliest time asked of it, and may ring early: the listener looks at the clock and asks
 * again. So a deadline that keeps moving later costs no timer calls, and none overflows a timer.
 *
 * It rings only after a round of I/O. Whatever a child wrote before `asOf` has been read by then.
 */
export class Alarm {
  readonly #ring: (asOf: number) => void;
  #at = Infinity;
  #timer: NodeJS.Timeout | undefined;
  #immediate: NodeJS.Immediate | undefined;

  constructor(ring: (asOf: number) => void) {
    this.#ring = ring;
  }

  ringBy(time: number): void {
    if (time >= this.#at) return;
    this.stop();
    this.#at = time;
    this.#timer = setTimeout(() => this.#afterIo(now()), Math.min(Math.max(Math.ceil(time - now()), 1), LONGEST_TIMER));
  }

  stop(): void {
    clearTimeout(this.#timer);
    clearImmediate(this.#immediate);
    this.#at = Infinity;
  }

  #afterIo(asOf: number): void {
    this.#immediate = setImmediate(() => {
      this.#at = Infinity;
      this.#ring(asOf);
    });
  }
}
