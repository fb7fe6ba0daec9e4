import { Alarm, now } from '../../util/clock.ts';
import { UsageError } from '../errors/classes.ts';
import { encodeJson } from '../json/encode.ts';

/** In characters of JSON. */
export const MAX_PROGRESS_LENGTH = 4096;

export function encodeProgress(value: unknown): string {
  const json = encodeJson(value, 'progress', UsageError);
  if (json.length > MAX_PROGRESS_LENGTH) throw new UsageError('progress is larger than the limit of 4 KB');
  return json;
}

/**
 * Rate-limits a changing value: up to `burst` updates are sent at once, then one per `interval`. Only the latest
 * waiting value is kept.
 */
export class RateLimitedValue {
  readonly #send: (value: string) => void;
  readonly #interval: number;
  readonly #burstAllowance: number;
  readonly #alarm = new Alarm(() => this.#sendIfAllowed());
  #unsent: string | undefined;
  #refilledAt = -Infinity;

  constructor(send: (value: string) => void, interval: number, burst: number) {
    this.#send = send;
    this.#interval = interval;
    this.#burstAllowance = interval * (burst - 1);
  }

  set(value: string): void {
    this.#unsent = value;
    this.#sendIfAllowed();
  }

  /** Stops the timer, and returns the value that was still waiting to be sent. */
  stop(): string | undefined {
    const unsent = this.#unsent;
    this.#unsent = undefined;
    this.#alarm.stop();
    return unsent;
  }

  #sendIfAllowed(): void {
    const value = this.#unsent;
    if (value === undefined) return;
    if (now() < this.#refilledAt - this.#burstAllowance)
      return this.#alarm.ringBy(this.#refilledAt - this.#burstAllowance);
    this.#refilledAt = Math.max(this.#refilledAt, now()) + this.#interval;
    this.#unsent = undefined;
    this.#send(value);
  }
}
