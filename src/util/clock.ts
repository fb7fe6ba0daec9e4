import timers from 'node:timers';

// Taken now, before a task or a test can replace them with fakes.
const { hrtime } = process;
const { setImmediate, clearImmediate, setTimeout, clearTimeout } = timers;

/** Resolves after the event loop has gone round, and so after every promise that can settle by itself has. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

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

  /** One that rings once, and never early. */
  static at(time: number, ring: () => void): Alarm {
    const alarm: Alarm = new Alarm((asOf) => (asOf < time ? alarm.ringBy(time) : ring()));
    alarm.ringBy(time);
    return alarm;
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
