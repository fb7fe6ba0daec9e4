import { now } from '../../job/clock.ts';
import { nextTick, type Schedule, tickJob } from '../../job/cron.ts';
import type { TaskModule } from '../../pool/work.ts';
import type { Notice } from '../../store/notices.ts';
import { addTick, declareSchedules, readSchedule } from '../../store/schedules.ts';
import type { Session } from '../../store/session.ts';

/** In milliseconds. The database's clock may be set, and this machine may sleep. */
const LONGEST_TRUST = 30_000;

/** Makes the jobs of this worker's schedules. Every worker that has a schedule tries each tick, and one succeeds. */
export class Scheduler {
  readonly #session: Session;
  readonly #hear: (notice: Notice) => void;
  /** When to look at each module's schedule again, on this machine's clock. */
  readonly #lookAt = new WeakMap<TaskModule, number>();

  constructor(session: Session, hear: (notice: Notice) => void) {
    this.#session = session;
    this.#hear = hear;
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
    const state = await readSchedule(this.#session, task, schedule);
    const readAt = now();
    let next = nextTick(schedule, state.tickedAt);
    if (next <= state.now) {
      for (const notice of await addTick(this.#session, task, state, tickJob(task, schedule))) this.#hear(notice);
      next = nextTick(schedule, state.now);
    }
    return readAt + Math.min(next - state.now, LONGEST_TRUST);
  }
}
