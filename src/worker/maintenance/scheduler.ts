import type { Schedule } from '../../job/options/cron.ts';
import type { TaskModule } from '../../pool/types.ts';
import type { Session } from '../../store/connection/session.ts';
import type { Notice } from '../../store/queries/workers/notices.ts';
import { dropSchedules } from '../../store/queries/workers/schedules.ts';
import type { Registration } from '../../store/queries/workers/workers.ts';
import { now } from '../../util/clock.ts';
import { tickSchedule, tickStoredSchedules } from './ticks.ts';

/** In milliseconds. A schedule is read this often at least, since the database's clock may be set or this machine may sleep. */
const LONGEST_WAIT = 30_000;
/** In milliseconds. Two readings of one tick's time differ by the time that the replies took. */
const TOLERANCE = 20;

/**
 * Knows when to tick the schedules of this worker's modules, and those made at run time. Every worker that has a
 * schedule tries each tick, and one succeeds.
 */
export class Scheduler {
  readonly #session: Session;
  readonly #onNotice: (notice: Notice) => void;
  /** For each module: when to read its schedule again, on this machine's clock, and the database's time at the last read. */
  readonly #reads = new WeakMap<TaskModule, { nextAt: number; last?: number }>();
  /** When to read the schedules that were made at run time. */
  #storedDueAt = 0;

  constructor(session: Session, onNotice: (notice: Notice) => void) {
    this.#session = session;
    this.#onNotice = onNotice;
  }

  /** A schedule that was made at run time may tick at this time. Returns whether that is earlier than was known. */
  expectTick(time: number): boolean {
    const isEarlier = time < this.#storedDueAt - TOLERANCE;
    if (isEarlier) this.#storedDueAt = time;
    return isEarlier;
  }

  /** Gives the time at which to call it again. */
  async tick(modules: TaskModule[], worker: Registration | undefined): Promise<number> {
    const unscheduled = modules.filter((module) => !module.policy.cron && !this.#reads.has(module));
    const names = unscheduled.map(({ name }) => name);
    if (names.length > 0) await dropSchedules(this.#session, worker, names);
    for (const module of unscheduled) this.#reads.set(module, { nextAt: Infinity });
    let next = Infinity;
    for (const module of modules) {
      const { cron } = module.policy;
      if (cron && (this.#reads.get(module)?.nextAt ?? 0) <= now()) await this.#read(module, cron);
      next = Math.min(next, this.#reads.get(module)?.nextAt ?? Infinity);
    }
    if (this.#storedDueAt <= now()) await this.#readStored();
    return Math.min(next, this.#storedDueAt);
  }

  async #readStored(): Promise<void> {
    // Raised first, so that an `expectTick` during the statements is kept.
    this.#storedDueAt = Infinity;
    try {
      const { notices, nextAt, readAt, databaseTime } = await tickStoredSchedules(this.#session);
      for (const notice of notices) this.#onNotice(notice);
      this.#storedDueAt = Math.min(this.#storedDueAt, readAt + Math.min(nextAt - databaseTime, LONGEST_WAIT));
    } catch (error) {
      this.#storedDueAt = 0;
      throw error;
    }
  }

  async #read(module: TaskModule, schedule: Schedule): Promise<void> {
    const since = this.#reads.get(module)?.last;
    const { notices, nextAt, readAt, databaseTime } = await tickSchedule(this.#session, module.name, schedule, since);
    for (const notice of notices) this.#onNotice(notice);
    this.#reads.set(module, { nextAt: readAt + Math.min(nextAt - databaseTime, LONGEST_WAIT), last: databaseTime });
  }
}
