import { nextTick, type Schedule, tickJob } from '../../job/options/cron.ts';
import type { TaskModule } from '../../pool/types.ts';
import type { Session } from '../../store/connection/session.ts';
import type { Notice } from '../../store/queries/workers/notices.ts';
import { addTick, dropSchedules, readSchedule } from '../../store/queries/workers/schedules.ts';
import type { Registration } from '../../store/queries/workers/workers.ts';
import { now } from '../../util/clock.ts';

/** In milliseconds. A schedule is read this often at least, since the database's clock may be set or this machine may sleep. */
const LONGEST_WAIT = 30_000;

/** Makes the jobs of this worker's schedules. Every worker that has a schedule tries each tick, and one succeeds. */
export class Scheduler {
  readonly #session: Session;
  readonly #onNotice: (notice: Notice) => void;
  /** For each module: when to read its schedule again, on this machine's clock, and the database's time at the last read. */
  readonly #reads = new WeakMap<TaskModule, { nextAt: number; last?: number }>();

  constructor(session: Session, onNotice: (notice: Notice) => void) {
    this.#session = session;
    this.#onNotice = onNotice;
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
    return next;
  }

  async #read(module: TaskModule, schedule: Schedule): Promise<void> {
    const since = this.#reads.get(module)?.last;
    const { notices, nextAt, readAt, databaseTime } = await tickSchedule(this.#session, module.name, schedule, since);
    for (const notice of notices) this.#onNotice(notice);
    this.#reads.set(module, { nextAt: readAt + Math.min(nextAt - databaseTime, LONGEST_WAIT), last: databaseTime });
  }
}

interface Tick {
  notices: Notice[];
  /** The next tick and the present, in milliseconds since 1970 on the database's clock. */
  nextAt: number;
  databaseTime: number;
  /** When `databaseTime` was read, on this machine's clock. */
  readAt: number;
}

/** Adds one job for all the ticks of a schedule that are due, if any are. */
export async function tickSchedule(session: Session, task: string, schedule: Schedule, since?: number): Promise<Tick> {
  const state = await readSchedule(session, task, schedule, since);
  const times = { databaseTime: state.now, readAt: now() };
  const nextAt = nextTick(schedule, state.countsFrom);
  if (nextAt > state.now) return { ...times, nextAt, notices: [] };
  const notices = await addTick(session, task, state, tickJob(task, schedule));
  return { ...times, nextAt: nextTick(schedule, state.now), notices };
}
