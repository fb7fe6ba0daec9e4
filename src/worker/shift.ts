import type { Logger } from 'pino';
import { Catalog } from '../catalog/catalog.ts';
import { discoverTasks, type TaskFile } from '../catalog/discover.ts';
import { now } from '../job/clock.ts';
import { messageOf } from '../job/errors.ts';
import { isUntrusted } from '../job/grants.ts';
import { among } from '../job/outcome.ts';
import { blameSignal, CANCELLED } from '../pool/failures.ts';
import { Pool } from '../pool/pool.ts';
import { Reaper } from '../pool/reaper.ts';
import type { Work } from '../pool/work.ts';
import { isBusy } from '../store/error-kinds.ts';
import { jobStore } from '../store/job-store.ts';
import { hasLostJobs } from '../store/lost-jobs.ts';
import type { Notice } from '../store/notices.ts';
import { sqlStateOf } from '../store/session.ts';
import { type Target, variablesOf } from '../store/target.ts';
import { releaseLease } from '../store/workers.ts';
import { Backlog } from './backlog.ts';
import { Connections } from './connections.ts';
import { Dispatcher } from './dispatcher.ts';
import { drain } from './drain.ts';
import type { Listeners } from './events.ts';
import { Herald } from './herald.ts';
import { Lease } from './lease.ts';
import { TroubleLog, workerLog } from './log.ts';
import { Loop } from './loop.ts';
import type { Metrics } from './monitor/metrics.ts';
import { Reporter } from './monitor/reporter.ts';
import { serves, type WorkerSettings } from './options.ts';
import { Reloader } from './reloader.ts';
import { GLANCE, pause } from './repeat.ts';
import { logStart } from './start-log.ts';
import { lostFailure } from './upkeep/reclaim.ts';
import { Upkeep } from './upkeep/upkeep.ts';

const AFTER_FAILURE = 500;

/** A worker's time from start to stop. It wires the parts together, and takes them apart in order. */
export class Shift {
  readonly ready: Promise<void>;
  /** Settles as `end` does, whoever has called that. */
  readonly over: Promise<void>;
  readonly metrics: Metrics | undefined;
  readonly #settings: WorkerSettings;
  readonly #connections: Connections;
  readonly #log: Logger;
  readonly #reaper: Reaper;
  readonly #catalog: Catalog;
  readonly #pool: Pool;
  readonly #dispatcher: Dispatcher;
  readonly #backlog = new Backlog((task) => this.#catalog.get(task));
  readonly #lease: Lease;
  readonly #herald: Herald;
  readonly #reporter: Reporter;
  readonly #loop: Loop;
  readonly #upkeep: Upkeep;
  readonly #reloader: Reloader;
  readonly #registered: Promise<void>;
  #drainEndsAt = Infinity;
  #ended: Promise<void> | undefined;
  #onEnding: (ended: Promise<void>) => void = () => {};
  #hasStarted = false;
  #fatal: unknown;

  /** `signal` calls off the wait for a server that is busy. */
  static async begin(
    settings: WorkerSettings,
    target: Target,
    listeners: Listeners,
    signal: AbortSignal,
  ): Promise<Shift> {
    const files = await discoverTasks(settings.runners);
    const connections = new Connections(target, settings.lease);
    try {
      await connections.ready(new TroubleLog(workerLog(settings), 'Connecting'), signal);
      const monitoring = settings.metrics === undefined ? undefined : await import('./monitor/metrics.ts');
      return new Shift(settings, connections, files, variablesOf(target), listeners, monitoring?.Metrics);
    } catch (error) {
      await connections.close();
      throw error;
    }
  }

  private constructor(
    settings: WorkerSettings,
    connections: Connections,
    files: TaskFile[],
    env: Record<string, string>,
    listeners: Listeners,
    MetricsClass: typeof Metrics | undefined,
  ) {
    const database = connections.main;
    const { concurrency, loadTimeout, killGrace } = settings;
    const log = workerLog(settings);
    this.#reaper = new Reaper(log);
    const setup = { reaper: this.#reaper, log, loadTimeout, killGrace, env };
    this.over = new Promise((resolve) => {
      this.#onEnding = resolve;
    });
    this.over.catch(() => {});
    this.#settings = settings;
    this.#connections = connections;
    this.#log = log;
    this.#catalog = new Catalog(settings, setup, {
      onChange: () => {
        this.#pool.stock.keep(this.#catalog.modules);
        this.#upkeep.hurry('Scheduling');
        this.#loop.wake();
      },
      onOutdated: (names) => {
        this.#dispatcher.handBackWaiting();
        if (!names.every(isUntrusted)) this.#pool.renew();
      },
      modulesInUse: () => this.#dispatcher.jobs.map(({ module }) => module),
    });
    this.#pool = new Pool(concurrency, setup, {
      onIdle: () => {
        this.#dispatcher.dispatch();
        this.#loop.wake();
      },
      onEnded: (job, ending) => this.#loop.settle(job, this.#ended ? blameSignal(ending) : ending),
      storeFor: (job) => jobStore(connections.steps, job),
      onTimed: (module, pace) => this.#dispatcher.observe(module, pace),
      onUnloadable: (module, problem) => this.#catalog.reportUnloadable(module, problem),
    });
    this.#dispatcher = new Dispatcher(this.#pool, concurrency, (job) => this.#loop.settle(job, { kind: 'unstarted' }));
    this.#lease = new Lease(connections.heartbeat, settings.lease, {
      onDoubt: () =>
        this.#abandon(
          ({ policy }) => policy.retryOnCrash || policy.concurrency !== undefined,
          'could not reach the database',
        ),
      onRevoked: () => this.#abandon(() => true, 'learned that its lease had been revoked'),
      onRegained: () => this.#loop.wake(),
    });
    const reporter = new Reporter(() =>
      this.#pool.occupants.map(({ pid, job }) => ({ pid, job: job && { id: job.id, task: job.task } })),
    );
    this.#reporter = reporter;
    this.metrics = MetricsClass && new MetricsClass(database, this.#pool);
    this.#herald = new Herald(listeners, this.metrics ? [reporter, this.metrics] : [reporter], database, log);
    const hear = (notice: Notice) => this.#hear(notice);
    const patience = { length: settings.lease, onOver: (error: unknown) => this.#giveUp(error) };
    const shared = { database, log, patience, lease: this.#lease, catalog: this.#catalog, herald: this.#herald, hear };
    this.#loop = new Loop({ ...shared, backlog: this.#backlog, dispatcher: this.#dispatcher });
    this.#upkeep = new Upkeep({ ...shared, settings, reporter, cancel: (claims) => this.#cancel(among(claims)) });
    // A refusal, such as that of a read-only database, ends the start. A connection's hiccup is the heartbeat's to outlast.
    this.#registered = this.#lease
      .beat()
      .catch((error) => sqlStateOf(error) && !isBusy(error) && Promise.reject(error))
      .then(() => this.#upkeep.start());
    this.#reloader = new Reloader(this.#catalog, log, () => this.#upkeep.pollLanes());
    const loaded = this.#catalog.load(files).then(() => this.#pool.stock.warm());
    if (settings.watch) this.#reloader.watch();
    this.ready = Promise.all([this.#registered, loaded, this.#pool.warm]).then(
      () => {
        this.#hasStarted = true;
        if (!this.#ended) logStart(log, settings, this.#catalog, database.description);
      },
      (error) => this.end(true).then(() => Promise.reject(error)),
    );
  }

  /** Why it cannot take jobs now, if it cannot. */
  get obstacle(): string | undefined {
    if (this.#ended) return 'stopping';
    if (!this.#hasStarted) return 'starting';
    if (this.#pool.startProblem) return 'children cannot start';
    if (this.#reaper.problem) return 'the reaper cannot run';
    return this.#lease.held ? undefined : 'the database cannot be reached';
  }

  async idle(): Promise<void> {
    await this.ready;
    while (!this.#ended && !(await this.#isIdle().catch(() => pause(AFTER_FAILURE)))) await pause(GLANCE);
    if (this.#fatal) await this.#ended;
  }

  reload(): Promise<void> {
    return this.#reloader.reload();
  }

  end(atOnce: boolean): Promise<void> {
    this.#drainEndsAt = Math.min(this.#drainEndsAt, now() + (atOnce ? 0 : (this.#settings.drain ?? Infinity)));
    this.#ended ??= this.#drain()
      .finally(() => this.#close())
      .finally(() => this.#fatal && Promise.reject(this.#fatal));
    this.#onEnding(this.#ended);
    return this.#ended;
  }

  #giveUp(error: unknown): void {
    if (this.#fatal) return;
    this.#fatal = error;
    this.#log.fatal('This worker is stopping, since waiting will not mend this. %s', messageOf(error));
    this.end(false).catch(() => {});
  }

  #hear(notice: Notice): void {
    switch (notice.kind) {
      case 'lane':
        if (!serves(this.#settings, notice.head.queue) || !this.#catalog.has(notice.head.task)) return;
        this.#backlog.hear(notice.head);
        return this.#loop.wake();
      case 'freed':
        this.#backlog.free(notice.task);
        return this.#loop.wake();
      case 'cancelling':
        return this.#upkeep.hurry('Cancelling');
      case 'paused':
        return this.#dispatcher.handBackWaiting();
      case 'resumed':
        return this.#upkeep.hurry('Polling for jobs');
    }
  }

  #cancel(matches: (job: Work) => boolean): void {
    if (this.#dispatcher.isHolding(matches)) this.#dispatcher.handBackWaiting();
    this.#pool.interruptAlone(matches, CANCELLED, this.#settings.killGrace);
  }

  #abandon(matches: (job: Work) => boolean, why: string): void {
    this.#log.warn('This worker %s', why);
    this.#dispatcher.handBackWaiting();
    this.#pool.interrupt(matches, lostFailure(`Its worker ${why}, and killed it so that no rerun would overlap it`), 0);
  }

  async #isIdle(): Promise<boolean> {
    if (!this.#loop.quiet) return false;
    const { turns } = this.#loop;
    await this.#upkeep.tick();
    await this.#upkeep.pollLanes();
    await this.#upkeep.failUnknownJobs();
    // Where workers only ever run briefly, nobody else would stay long enough to reclaim these.
    if (await hasLostJobs(this.#connections.main)) return pause(this.#lease.interval).then(() => false);
    return this.#loop.quiet && this.#herald.quiet && this.#loop.turns === turns && !this.#backlog.hasDue;
  }

  #drain(): Promise<void> {
    return drain({
      loop: this.#loop,
      dispatcher: this.#dispatcher,
      pool: this.#pool,
      log: this.#log,
      killGrace: this.#settings.killGrace,
      database: this.#connections.main,
      endsAt: () => this.#drainEndsAt,
      isHopeless: () => Boolean(this.#fatal),
    });
  }

  async #close(): Promise<void> {
    const disconnect = this.#connections.close(async () => {
      await Promise.all([this.#loop.close(), this.#upkeep.close(), this.#registered.catch(() => {})]);
      await this.#herald.close();
      await this.#reporter.report(this.#connections.main, this.#lease.registration).catch(() => {});
      this.#lease.close();
      const { registration } = this.#lease;
      // If this fails, the lease runs out by itself.
      if (registration) await releaseLease(this.#connections.main, registration).catch(() => {});
    });
    await Promise.all([disconnect, this.#pool.close(), this.#catalog.close(), this.#reloader.close()]);
    await this.#reaper.close();
    this.#log.info('worker stopped');
  }
}
