import { Alarm, now } from '../../util/clock.ts';
import { UsageError } from '../errors/classes.ts';
import { encodeJson } from '../json/encode.ts';

/** In characters of JSON. */
export const LARGEST_PROGRESS = 4096;

export function encodeProgress(value: unknown): string {
  const json = encodeJson(value, 'progress', UsageError);
  if (json.length > LARGEST_PROGRESS) throw new UsageError('progress is larger than the limit of 4 KB');
  return json;
}

/** Passes on the latest of a run of values: `burst` of them at once, and after that one for each `interval`. */
export class RateLimitedValue {
  readonly #send: (value: string) => void;
  readonly #interval: number;
  readonly #credit: number;
  readonly #alarm = new Alarm(() => this.#offer());
  #unsent: string | undefined;
  #earnedAt = -Infinity;

  constructor(send: (value: string) => void, interval: number, burst: number) {
    this.#send = send;
    this.#interval = interval;
    this.#credit = interval * (burst - 1);
  }

  set(value: string): void {
    this.#unsent = value;
    this.#offer();
  }

  /** Gives the value that is waiting, which is then not sent. */
  stop(): string | undefined {
    const unsent = this.#unsent;
    this.#unsent = undefined;
    this.#alarm.stop();
    return unsent;
  }

  #offer(): void {
    const value = this.#unsent;
    if (value === undefined) return;
    if (now() < this.#earnedAt - this.#credit) return this.#alarm.ringBy(this.#earnedAt - this.#credit);
    this.#earnedAt = Math.max(this.#earnedAt, now()) + this.#interval;
    this.#unsent = undefined;
    this.#send(value);
  }
}
