import '../installed/bundled-require.ts';
import { importInstalled } from '../installed/package.ts';
import { UsageError } from '../job/errors.ts';
import { resolveTarget, type Target } from '../store/target.ts';
import { type JobEvents, type JobListener, Listeners } from './events.ts';
import type { Listening } from './monitor/listen.ts';
import { type WorkerOptions, type WorkerSettings, workerSettings } from './options.ts';
import type { Shift } from './shift.ts';

/** Claims jobs and runs each in a child process. It handles no signals: call `stop` from your own handler. */
export class Worker {
  readonly #settings: WorkerSettings;
  readonly #target: Target;
  readonly #listeners = new Listeners();
  #endpoints: Listening | undefined;
  #closed: Promise<void> | undefined;
  #stopping = new AbortController();
  #shift: Promise<Shift> | undefined;

  constructor(options: WorkerOptions = {}) {
    this.#settings = workerSettings(options);
    this.#target = resolveTarget(this.#settings);
  }

  /** Where it serves its metrics, once started with that option. */
  get metricsUrl(): string | undefined {
    return this.#endpoints && `${this.#endpoints.url}/metrics`;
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
    const starting = this.#begin(signal);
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
      await this.#closed;
      if (this.#shift === stopping) this.#shift = undefined;
    }
  }

  async #begin(signal: AbortSignal): Promise<Shift> {
    const { metrics: port, metricsHost = '127.0.0.1' } = this.#settings;
    let shift: Shift | undefined;
    const monitored = {
      metrics: async () => (await shift?.metrics?.text()) ?? '',
      obstacle: () => (shift ? shift.obstacle : 'starting'),
    };
    // Imported late: every task module imports this package, and a child must not load pg, pino or execa.
    const { Shift } = await importInstalled<typeof import('./shift.ts')>('worker/shift.js', 'A Worker');
    // They answer first, since the wait for a database may be long.
    this.#endpoints =
      port === undefined ? undefined : await (await importEndpoints()).serveEndpoints(monitored, metricsHost, port);
    const close = this.#endpoints?.close ?? (async () => {});
    try {
      shift = await Shift.begin(this.#settings, this.#target, this.#listeners, signal);
    } catch (error) {
      await close();
      throw error;
    }
    this.#closed = shift.over.then(close, close);
    return shift;
  }

  #started(): Promise<Shift> {
    if (!this.#shift) throw new UsageError('This worker has not been started');
    return this.#shift;
  }
}

function importEndpoints(): Promise<typeof import('./monitor/endpoints.ts')> {
  return importInstalled('worker/monitor/endpoints.js', 'A Worker');
}
