import type { Logger } from 'pino';
import { Catalog } from '../catalog/catalog.ts';
import { discoverTasks } from '../catalog/discover.ts';
import type { Ending } from '../job/rules/outcome.ts';
import type { JobStore } from '../job/runtime/host.ts';
import { CANCELLED } from '../pool/failures.ts';
import { Pool } from '../pool/pool.ts';
import { Reaper } from '../pool/process/reaper.ts';
import type { ClaimedJob, TaskModule } from '../pool/types.ts';
import type { WorkerSettings } from '../worker/options.ts';
import type { AttemptRunner } from './attempt-runner.ts';

/** Runs each attempt in a real child, as a worker does. */
export class Isolated implements AttemptRunner {
  readonly #reaper = new Reaper();
  readonly #catalog: Catalog;
  readonly #pool: Pool;
  readonly #killGrace: number;
  #running: { store: JobStore; end(ending: Ending): void } | undefined;
  #onIdle: (() => void) | undefined;

  static async start(settings: WorkerSettings, log: Logger): Promise<Isolated> {
    const files = await discoverTasks(settings.runners);
    const isolated = new Isolated(settings, log);
    await isolated.#catalog.load(files);
    return isolated;
  }

  private constructor(settings: WorkerSettings, log: Logger) {
    const { loadTimeout, killGrace } = settings;
    const setup = { reaper: this.#reaper, log, loadTimeout, killGrace };
    this.#killGrace = killGrace;
    this.#catalog = new Catalog(settings, setup);
    this.#pool = new Pool(1, setup, {
      onIdle: () => this.#onIdle?.(),
      onEnded: (_job, ending) => this.#running?.end(ending),
      storeFor: () => this.#running?.store as JobStore,
      onTimed: () => {},
      onUnloadable: (module, problem) => this.#catalog.reportUnloadable(module, problem),
    });
  }

  async find(name: string): Promise<TaskModule | undefined> {
    return this.#catalog.find(name);
  }

  async modules(): Promise<TaskModule[]> {
    return this.#catalog.modules;
  }

  cancel(): void {
    this.#pool.interrupt(() => true, CANCELLED, this.#killGrace);
  }

  async run(job: ClaimedJob, store: JobStore): Promise<Ending> {
    while (this.#pool.idle === 0) {
      await new Promise<void>((resolve) => {
        this.#onIdle = resolve;
      });
    }
    return new Promise((end) => {
      this.#running = { store, end };
      this.#pool.run([job], Infinity);
    });
  }

  async close(): Promise<void> {
    await Promise.all([this.#pool.close(), this.#catalog.close()]);
    await this.#reaper.close();
  }
}
