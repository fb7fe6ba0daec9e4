import timers from 'node:timers';

// Captured at import, before a task or a test can replace them with fake timers.
const { hrtime } = process;
const { setImmediate, clearImmediate, setTimeout, clearTimeout } = timers;

/** Resolves on the next turn of the event loop, after all pending microtasks have run. */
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
 * A timer for a deadline that can move. It fires by the earliest time given to `ringBy` and may fire early, so the
 * callback checks the clock and sets it again. Postponing a deadline therefore costs no timer call, and a distant
 * deadline cannot overflow `setTimeout`.
 *
 * The callback runs only after a round of I/O, so whatever a child wrote before `asOf` has been read by then.
 */
export class Alarm {
  readonly #ring: (asOf: number) => void;
  #at = Infinity;
  #timer: NodeJS.Timeout | undefined;
  #immediate: NodeJS.Immediate | undefined;

  constructor(ring: (asOf: number) => void) {
    this.#ring = ring;
  }

  /** Creates an alarm that fires once, and never before `time`. */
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
