import type { JobStore } from '../../job/runtime/host.ts';
import { RateLimitedValue } from '../../job/runtime/progress.ts';

/** In milliseconds, between writes for one job. */
const INTERVAL = 100;

/**
 * Stores one attempt's progress as it arrives, one write at a time. The last value is stored with the attempt's
 * outcome.
 */
export class ProgressWriter {
  readonly #store: JobStore;
  readonly #rateLimited = new RateLimitedValue((value) => void this.#write(value), INTERVAL, 1);
  #latest: string | undefined;
  #writing = false;

  constructor(store: JobStore) {
    this.#store = store;
  }

  set(value: string): void {
    this.#latest = value;
    if (!this.#writing) this.#rateLimited.set(value);
  }

  close(): string | undefined {
    const latest = this.#latest;
    this.#latest = undefined;
    this.#rateLimited.stop();
    return latest;
  }

  async #write(value: string): Promise<void> {
    this.#writing = true;
    const stored = await this.#store.saveProgress(value).then(
      () => value,
      () => undefined,
    );
    this.#writing = false;
    if (this.#latest !== undefined && this.#latest !== stored) this.#rateLimited.set(this.#latest);
  }
}
