import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import type { Catalog } from '../../catalog/catalog.ts';
import type { ClaimId } from '../../job/rules/outcome.ts';
import type { Database } from '../../store/connection/database.ts';
import { listenToNotices } from '../../store/connection/listen.ts';
import { type LaneHead, type Poll, poll } from '../../store/queries/claims/lane.ts';
import { cancelledClaims } from '../../store/queries/jobs/cancel-jobs.ts';
import { wakeSignalled } from '../../store/queries/jobs/signals.ts';
import type { Notice } from '../../store/queries/workers/notices.ts';
import { hasExpiredLeases } from '../../store/queries/workers/workers.ts';
import { isMigrated } from '../../store/schema/migrate.ts';
import { now } from '../../util/clock.ts';
import { FailureLog, type GiveUp } from '../loops/failure-log.ts';
import { repeat, type Service } from '../loops/repeat.ts';
import { REPORT_INTERVAL, type Reporter } from '../monitor/reporter.ts';
import { serves, type WorkerSettings } from '../options.ts';
import type { OutcomeEvents } from '../settle/outcome-events.ts';
import type { Lease } from './lease.ts';
import { PRUNE_INTERVAL, pruneExpiredJobs } from './pruner.ts';
import { reclaimLostJobs } from './reclaimer.ts';
import { Relay } from './relay.ts';
import { Scheduler } from './scheduler.ts';
import { failUnknownJobs } from './unknown-tasks.ts';

/** A poll gets slower while an old transaction keeps dead rows from vacuum. Polls take at most this share of the time. */
const POLL_SHARE = 0.05;
const RECLAIM_INTERVAL = 1000;
/** While a cancelled job is still held: it may not have arrived yet, or may share its child for a moment. */
const CANCEL_INTERVAL = 20;
/** While a workflow with a new signal is locked, or more such workflows wait. */
const SIGNAL_INTERVAL = 10;
/** Pruning also clears away small records, such as those of claims, for which a poll does not look. */
const IDLE_PRUNE_INTERVAL = 10_000;
const LONGEST_PAUSE = 3_600_000;

type Activity =
  | 'The heartbeat'
  | 'Listening for jobs'
  | 'Polling for jobs'
  | 'Cancelling'
  | 'Scheduling'
  | 'Checking the schema'
  | 'Reporting'
  | 'Pruning'
  | 'Reclaiming'
  | 'Relaying notices'
  | 'Waking signalled workflows';

export interface MaintenanceParts {
  settings: WorkerSettings;
  database: Database;
  lease: Lease;
  log: Logger;
  catalog: Catalog;
  events: OutcomeEvents;
  reporter: Reporter;
  giveUp: GiveUp;
  /** For what this worker has found out by itself. */
  onNotice(notice: Notice): void;
  /** For notifications, which every worker gets. */
  onBroadcast(notice: Notice): void;
  /** Stops those of these claims' jobs that can be stopped now. Returns whether to ask again soon. */
  cancel(claims: ClaimId[]): boolean;
}

/** The services that run beside the executor. Every worker runs all of them: there is no leader. */
export class Maintenance {
  readonly #parts: MaintenanceParts;
  readonly #over = new AbortController();
  readonly #scheduler: Scheduler;
  readonly #relay: Relay;
  readonly #services = new Map<Activity, Service>();
  /** The lanes in this worker's queues whose tasks it has no module for. */
  #foreignLanes: LaneHead[] = [];
  #lastPoll: { at: number; found: Poll } | undefined;
  #prunedAt = -Infinity;

  constructor(parts: MaintenanceParts) {
    this.#parts = parts;
    this.#scheduler = new Scheduler(parts.database, parts.onNotice);
    this.#relay = new Relay(parts.database);
    setMaxListeners(0, this.#over.signal);
  }

  start(): void {
    const { settings, database, lease, log, giveUp, reporter } = this.#parts;
    const { pollInterval } = settings;
    const { signal } = this.#over;
    const run = <T>(name: Activity, step: () => Promise<T>, interval: (took: number, result: T) => number) =>
      this.#services.set(name, repeat(step, interval, new FailureLog(log, name, giveUp), signal));
    const onListening = () => this.hurry('Polling for jobs');
    const listen = () =>
      listenToNotices(
        database,
        { onNotice: (notice) => this.#onNotification(notice), onListening },
        Math.max(lease.interval, 1000),
        signal,
      );

    run(
      'The heartbeat',
      () => lease.beat(),
      (took) => Math.max(lease.interval - took, 0),
    );
    run('Listening for jobs', listen, () => 0);
    run(
      'Polling for jobs',
      () => this.pollLanes(),
      (took) => Math.max(pollInterval, took / POLL_SHARE),
    );
    run(
      'Cancelling',
      () => this.#cancel(),
      (_, isUnderWay) => (isUnderWay ? CANCEL_INTERVAL : LONGEST_PAUSE),
    );
    run(
      'Scheduling',
      () => this.tickSchedules(),
      (_, nextAt) => Math.min(Math.max(Math.ceil(nextAt - now()), 1), LONGEST_PAUSE),
    );
    run(
      'Checking the schema',
      () => isMigrated(database, database.schema),
      () => settings.lease,
    );
    run(
      'Reporting',
      () => reporter.report(database, lease.registration),
      () => REPORT_INTERVAL,
    );
    run(
      'Pruning',
      () => this.#prune(),
      () => PRUNE_INTERVAL,
    );
    run(
      'Reclaiming',
      () => this.#reclaim(),
      () => this.#reclaimInterval,
    );
    run(
      'Relaying notices',
      () => this.#relay.step(),
      (_, wait) => Math.min(wait, LONGEST_PAUSE),
    );
    run(
      'Waking signalled workflows',
      () => this.#wakeSignalled(),
      (_, isDone) => (isDone ? LONGEST_PAUSE : SIGNAL_INTERVAL),
    );
  }

  hurry(activity: Activity): void {
    this.#services.get(activity)?.hurry();
  }

  /** Asks where every lane begins, and what else is to be done. That makes up for notifications that were missed. */
  async pollLanes(): Promise<void> {
    const { settings, database, catalog, onNotice } = this.#parts;
    const found = await poll(database);
    const { heads, nextTickIn } = found;
    this.#lastPoll = { at: now(), found };
    // Awaited, so that `--once` does not exit before these workflows are due.
    if (found.hasNewSignals && !(await this.#wakeSignalled())) this.hurry('Waking signalled workflows');
    if (found.hasCancellations) this.hurry('Cancelling');
    if (found.hasExpiredLeases) this.hurry('Reclaiming');
    if (nextTickIn !== null) this.#expectTick(now() + nextTickIn);
    for (const head of heads) onNotice({ kind: 'lane', head });
    this.#foreignLanes = heads.filter(({ task, queue }) => serves(settings, queue) && !catalog.has(task));
  }

  /** Makes the scheduled jobs that are due, and gives the time at which the next may be. */
  tickSchedules(): Promise<number> {
    return this.#scheduler.tick(this.#parts.catalog.modules, this.#parts.lease.registration);
  }

  async failUnknownJobs(): Promise<void> {
    const { settings, database, log, events } = this.#parts;
    const grace = settings.unknownTaskGrace ?? Infinity;
    await failUnknownJobs(database, this.#foreignLanes, grace, log, events, this.#over.signal);
  }

  async close(): Promise<void> {
    this.#over.abort();
    await Promise.all([...this.#services.values()].map(({ stopped }) => stopped));
  }

  get #reclaimInterval(): number {
    return Math.min(RECLAIM_INTERVAL, this.#parts.lease.interval);
  }

  #onNotification(notice: Notice): void {
    if (notice.kind === 'signalled') this.hurry('Waking signalled workflows');
    else if (notice.kind === 'scheduled') this.#expectTick(now());
    else if (notice.kind !== 'crowded') this.#parts.onBroadcast(notice);
    else if (this.#relay.onCrowded()) this.hurry('Relaying notices');
  }

  #expectTick(time: number): void {
    if (this.#scheduler.expectTick(time)) this.hurry('Scheduling');
  }

  /** Whether a poll has found otherwise just now, which saves an idle worker the statement. */
  #isRuledOut(test: (found: Poll) => boolean, interval: number): boolean {
    return this.#lastPoll !== undefined && now() - this.#lastPoll.at < interval * 1.5 && !test(this.#lastPoll.found);
  }

  async #wakeSignalled(): Promise<boolean> {
    const { notices, isDone } = await wakeSignalled(this.#parts.database);
    for (const notice of notices) this.#parts.onNotice(notice);
    return isDone;
  }

  async #prune(): Promise<void> {
    const isBusy = ({ hasExpiredJobs, heads }: Poll) => hasExpiredJobs || heads.some(({ dueAt }) => dueAt <= now());
    if (now() - this.#prunedAt < IDLE_PRUNE_INTERVAL && this.#isRuledOut(isBusy, PRUNE_INTERVAL)) return;
    await pruneExpiredJobs(this.#parts.database, this.#over.signal);
    this.#prunedAt = now();
  }

  async #cancel(): Promise<boolean> {
    const { database, lease, cancel } = this.#parts;
    const claims = lease.registration ? await cancelledClaims(database, lease.registration) : [];
    return claims.length > 0 && cancel(claims);
  }

  /** Others get a lease's time to show up, after a start or an outage, before their jobs or tasks are given up on. */
  async #reclaim(): Promise<void> {
    const { settings, database, lease, log, events } = this.#parts;
    const isUnbroken = () => lease.unbrokenFor >= settings.lease;
    const isRuledOut = this.#isRuledOut(({ hasExpiredLeases }) => hasExpiredLeases, this.#reclaimInterval);
    // Asked again after the read, which may have waited out a pause of the database in which every lease ran out.
    if (!isRuledOut && isUnbroken() && (await hasExpiredLeases(database)) && isUnbroken())
      await reclaimLostJobs(database, lease.unbrokenFor, log, events);
    if (lease.unbrokenFor >= Math.min(settings.lease, settings.unknownTaskGrace ?? Infinity))
      await this.failUnknownJobs();
  }
}
