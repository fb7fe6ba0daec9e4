import { UsageError } from '../job/errors.ts';
import { resolveTarget, type Target } from '../store/target.ts';
import { type JobEvents, type JobListener, Listeners } from './events.ts';
import { type WorkerOptions, type WorkerSettings, workerSettings } from './options.ts';
import type { Shift } from './shift.ts';

/** Claims jobs and runs each in a child process. It handles no signals: call `stop` from your own handler. */
export class Worker {
  readonly #settings: WorkerSettings;
  readonly #target: Target;
  readonly #listeners = new Listeners();
  #stopping = new AbortController();
  #shift: Promise<Shift> | undefined;

  constructor(options: WorkerOptions = {}) {
    this.#settings = workerSettings(options);
    this.#target = resolveTarget(this.#settings);
  }

  /** Listens for outcomes, once they are stored. What a listener throws is logged, and harms nothing. */
  on<Name extends keyof JobEvents>(name: Name, listener: JobListener<Name>): this {
    this.#listeners.add(name, listener);
    return this;
  }

  off<Name extends keyof JobEvents>(name: Name, listener: JobListener<Name>): this {
    this.#listeners.remove(name, listener);
    return this;
  }

  /** Resolves when the children are warm and every module has been tried. */
  async start(): Promise<void> {
    if (this.#shift) throw new UsageError('This worker has been started already');
    this.#stopping = new AbortController();
    const { signal } = this.#stopping;
    // Imported late: every task module imports this package, and a child must not load pg, pino or execa.
    const starting = import('./shift.ts').then(({ Shift }) =>
      Shift.begin(this.#settings, this.#target, this.#listeners, signal),
    );
    this.#shift = starting;
    try {
      await (await starting).ready;
    } catch (error) {
      this.#shift = undefined;
      throw error;
    }
  }

  /** Resolves when this worker runs nothing and can claim nothing, or has been stopped. */
  async idle(): Promise<void> {
    await (await this.#started()).idle();
  }

  /** Resolves when it has stopped. Rejects if it has stopped by itself, over a database fault that does not pass. */
  async stopped(): Promise<void> {
    await (await this.#started()).over;
  }

  /** Loads every module anew, and resolves when each has been tried. Running attempts finish on the old code. */
  async reload(): Promise<void> {
    await (await this.#started()).reload();
  }

  /** Claims nothing more, waits up to `drain` for running jobs, and kills the rest. `now` skips the wait. */
  async stop({ now = false }: { now?: boolean } = {}): Promise<void> {
    const stopping = this.#shift;
    this.#stopping.abort();
    const shift = await stopping?.catch(() => undefined);
    try {
      await shift?.end(now);
    } finally {
      if (this.#shift === stopping) this.#shift = undefined;
    }
  }

  #started(): Promise<Shift> {
    if (!this.#shift) throw new UsageError('This worker has not been started');
    return this.#shift;
  }
}
