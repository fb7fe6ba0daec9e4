import type { Logger } from 'pino';
import type { Database } from '../../store/database.ts';
import { type LaneHead, surveyLanes } from '../../store/lane.ts';
import { listenToLanes } from '../../store/listen.ts';
import type { Lease } from '../lease.ts';
import { TroubleLog } from '../log.ts';
import type { WorkerSettings } from '../options.ts';
import { repeat } from '../repeat.ts';
import { PRUNE_INTERVAL, pruneExpiredJobs } from './prune.ts';
import { reclaimLostJobs } from './reclaim.ts';
import { failUnknownJobs } from './unknown-tasks.ts';

/** A survey slows down while an old transaction keeps dead rows about. It then takes at most this share of the time. */
const SURVEY_SHARE = 0.05;
const RECLAIM_INTERVAL = 1000;

export interface UpkeepParts {
  settings: WorkerSettings;
  database: Database;
  lease: Lease;
  log: Logger;
  /** Takes news of a lane. Returns whether the lane is in one of this worker's queues, under a task that it lacks. */
  hear(head: LaneHead): boolean;
}

/** The services that run beside the loop. Every worker runs all of them: there is no leader. */
export class Upkeep {
  readonly #parts: UpkeepParts;
  readonly #over = new AbortController();
  readonly #services: Promise<void>[] = [];
  #foreignLanes: LaneHead[] = [];

  constructor(parts: UpkeepParts) {
    this.#parts = parts;
  }

  start(): void {
    const { settings, database, lease, log, hear } = this.#parts;
    const { signal } = this.#over;
    const run = (name: string, step: () => Promise<unknown>, interval: (took: number) => number) =>
      this.#services.push(repeat(step, interval, new TroubleLog(log, name), signal));
    const listener = { onHead: hear, onListening: () => void this.survey().catch(() => {}) };
    const reclaimInterval = Math.min(RECLAIM_INTERVAL, lease.interval);

    run(
      'The heartbeat',
      () => lease.beat(),
      (took) => Math.max(lease.interval - took, 0),
    );
    run(
      'Listening for jobs',
      () => listenToLanes(database, listener, Math.max(lease.interval, 1000), signal),
      () => 0,
    );
    run(
      'Polling for jobs',
      () => this.survey(),
      (took) => Math.max(settings.pollInterval, took / SURVEY_SHARE),
    );
    run(
      'Pruning',
      () => pruneExpiredJobs(database, signal),
      () => PRUNE_INTERVAL,
    );
    run(
      'Reclaiming',
      () => this.#reclaim(),
      () => reclaimInterval,
    );
  }

  /** Asks where every lane begins. It is the polling behind the notifications. */
  async survey(): Promise<void> {
    this.#foreignLanes = (await surveyLanes(this.#parts.database)).filter(this.#parts.hear);
  }

  async failUnknownJobs(): Promise<void> {
    const { settings, database, log } = this.#parts;
    await failUnknownJobs(database, this.#foreignLanes, settings.unknownTaskGrace ?? Infinity, log, this.#over.signal);
  }

  async close(): Promise<void> {
    this.#over.abort();
    await Promise.all(this.#services);
  }

  /** Others get a lease's time to show up, after a start or an outage, before their jobs or tasks are given up on. */
  async #reclaim(): Promise<void> {
    const { settings, database, lease, log } = this.#parts;
    if (lease.unbrokenFor >= settings.lease) await reclaimLostJobs(database, lease.unbrokenFor, log);
    if (lease.unbrokenFor >= Math.min(settings.lease, settings.unknownTaskGrace ?? Infinity))
      await this.failUnknownJobs();
  }
}
