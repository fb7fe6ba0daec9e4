import type { Logger } from 'pino';
import type { Catalog } from '../../catalog/catalog.ts';
import { messageOf } from '../../job/errors/classes.ts';
import { FailureLog } from '../loops/failure-log.ts';
import { repeat } from '../loops/repeat.ts';

const WATCH_INTERVAL = 250;
/** Watching takes at most this share of the worker's time, however many files there are. */
const WATCH_SHARE = 0.05;

/** Keeps the catalog up with the runners folder. It polls, which also works through volumes, links and renames. */
export class Reloader {
  readonly #catalog: Catalog;
  readonly #log: Logger;
  readonly #pollLanes: () => Promise<void>;
  readonly #over = new AbortController();
  #watching: Promise<void> | undefined;

  /** `pollLanes` finds the jobs that were waiting for a new task. */
  constructor(catalog: Catalog, log: Logger, pollLanes: () => Promise<void>) {
    this.#catalog = catalog;
    this.#log = log;
    this.#pollLanes = pollLanes;
  }

  watch(): void {
    const look = async () => {
      const change = await this.#catalog.refresh('changes');
      // Not awaited: a module that hangs while loading must not hide the edit that fixes it.
      if (change) void this.#finish(change.loaded);
    };
    const interval = (took: number) => Math.min(Math.max(WATCH_INTERVAL, took / WATCH_SHARE), WATCH_INTERVAL * 8);
    this.#watching = repeat(
      look,
      interval,
      new FailureLog(this.#log, 'Watching for changes'),
      this.#over.signal,
    ).stopped;
  }

  async reload(): Promise<void> {
    const change = await this.#catalog.refresh('everything').catch((error) => {
      this.#log.error('The modules were not reloaded. %s', messageOf(error));
      throw error;
    });
    await this.#finish(change?.loaded);
  }

  async close(): Promise<void> {
    this.#over.abort();
    await this.#watching;
  }

  async #finish(loaded: Promise<void> | undefined): Promise<void> {
    await Promise.all([loaded, this.#pollLanes().catch(() => {})]);
    if (this.#over.signal.aborted) return;
    this.#log.info({ tasks: this.#catalog.names }, 'modules reloaded');
  }
}
