import { nextTick, type Schedule, tickJob } from '../../job/options/cron.ts';
import type { TaskModule } from '../../pool/types.ts';
import type { Session } from '../../store/connection/session.ts';
import type { Notice } from '../../store/queries/workers/notices.ts';
import { addTick, declareSchedules, readSchedule } from '../../store/queries/workers/schedules.ts';
import { now } from '../../util/clock.ts';

/** In milliseconds. The database's clock may be set, and this machine may sleep. */
const LONGEST_TRUST = 30_000;

/** Makes the jobs of this worker's schedules. Every worker that has a schedule tries each tick, and one succeeds. */
export class Scheduler {
  readonly #session: Session;
  readonly #onNotice: (notice: Notice) => void;
  /** When to look at each module's schedule again, on this machine's clock. */
  readonly #lookAt = new WeakMap<TaskModule, number>();

  constructor(session: Session, onNotice: (notice: Notice) => void) {
    this.#session = session;
    this.#onNotice = onNotice;
  }

  /** Gives the time at which to call it again. */
  async tick(modules: TaskModule[]): Promise<number> {
    const added = modules.filter((module) => !this.#lookAt.has(module));
    if (added.length > 0)
      await declareSchedules(
        this.#session,
        added.map(({ name, policy }) => [name, policy.cron]),
      );
    for (const module of added) this.#lookAt.set(module, module.policy.cron ? 0 : Infinity);
    let next = Infinity;
    for (const module of modules) {
      const { name, policy } = module;
      if (policy.cron && (this.#lookAt.get(module) ?? 0) <= now())
        this.#lookAt.set(module, await this.#look(name, policy.cron));
      next = Math.min(next, this.#lookAt.get(module) ?? Infinity);
    }
    return next;
  }

  async #look(task: string, schedule: Schedule): Promise<number> {
    const { notices, nextAt, readAt, databaseTime } = await tickSchedule(this.#session, task, schedule);
    for (const notice of notices) this.#onNotice(notice);
    return readAt + Math.min(nextAt - databaseTime, LONGEST_TRUST);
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
export async function tickSchedule(session: Session, task: string, schedule: Schedule): Promise<Tick> {
  const state = await readSchedule(session, task, schedule);
  const times = { databaseTime: state.now, readAt: now() };
  const nextAt = nextTick(schedule, state.tickedAt);
  if (nextAt > state.now) return { ...times, nextAt, notices: [] };
  const notices = await addTick(session, task, state, tickJob(task, schedule));
  return { ...times, nextAt: nextTick(schedule, state.now), notices };
}
