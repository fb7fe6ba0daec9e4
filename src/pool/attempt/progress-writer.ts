import type { JobStore } from '../../job/runtime/host.ts';
import { RateLimitedValue } from '../../job/runtime/progress.ts';

/** In milliseconds, between writes for one job. */
const INTERVAL = 100;

/** Stores one attempt's progress as it comes, one write at a time. The last value goes with its outcome. */
export class ProgressWriter {
  readonly #store: JobStore;
  readonly #trickle = new RateLimitedValue((value) => void this.#write(value), INTERVAL, 1);
  #latest: string | undefined;
  #writing = false;

  constructor(store: JobStore) {
    this.#store = store;
  }

  set(value: string): void {
    this.#latest = value;
    if (!this.#writing) this.#trickle.set(value);
  }

  close(): string | undefined {
    const latest = this.#latest;
    this.#latest = undefined;
    this.#trickle.stop();
    return latest;
  }

  async #write(value: string): Promise<void> {
    this.#writing = true;
    const stored = await this.#store.saveProgress(value).then(
      () => value,
      () => undefined,
    );
    this.#writing = false;
    if (this.#latest !== undefined && this.#latest !== stored) this.#trickle.set(this.#latest);
  }
}
