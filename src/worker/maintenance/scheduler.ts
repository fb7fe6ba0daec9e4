import { UsageError } from '../../job/errors/classes.ts';
import { nextTick, type Schedule, tickJob } from '../../job/options/cron.ts';
import type { TaskModule } from '../../pool/types.ts';
import type { Session } from '../../store/connection/session.ts';
import { postponeSchedules, readDueSchedules } from '../../store/queries/jobs/stored-schedules.ts';
import type { Notice } from '../../store/queries/workers/notices.ts';
import { addTicks, dropSchedules, readSchedule, timingOf } from '../../store/queries/workers/schedules.ts';
import type { Registration } from '../../store/queries/workers/workers.ts';
import { now } from '../../util/clock.ts';
import { orElse } from '../../util/or-else.ts';

/** In milliseconds. A schedule is read this often at least, since the database's clock may be set or this machine may sleep. */
const LONGEST_WAIT = 30_000;

/** In milliseconds. Two readings of one tick's time differ by the time that the replies took. */
const TOLERANCE = 20;
/** How many schedules one statement ticks. */
const BATCH = 1000;

/** Makes the jobs of this worker's modules' schedules, and of those made at run time. Every worker that has a schedule tries each tick, and one succeeds. */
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

interface Ticked {
  notices: Notice[];
  /** The next tick and the present, in milliseconds since 1970 on the database's clock. */
  nextAt: number;
  databaseTime: number;
  /** When `databaseTime` was read, on this machine's clock. */
  readAt: number;
}

/** Adds one job for all the ticks of a schedule that are due, if any are. */
export async function tickSchedule(
  session: Session,
  task: string,
  schedule: Schedule,
  since?: number,
): Promise<Ticked> {
  const state = await readSchedule(session, task, schedule, since);
  const times = { databaseTime: state.now, readAt: now() };
  const nextAt = nextTick(schedule, state.countsFrom);
  if (nextAt > state.now) return { ...times, nextAt, notices: [] };
  const notices = await addTicks(session, [
    { name: task, isModule: true, from: state.tickedAt, to: state.now, job: tickJob(task, schedule) },
  ]);
  return { ...times, nextAt: nextTick(schedule, state.now), notices };
}

/** The same for a batch of the schedules that were made at run time. `nextAt` is the present if more may be due. */
export async function tickStoredSchedules(session: Session): Promise<Ticked> {
  const { due, now: databaseTime, nextAt } = await readDueSchedules(session, BATCH);
  const times = { databaseTime, readAt: now() };
  if (due.length === 0) return { ...times, nextAt, notices: [] };
  // Finding a next tick is slow, and schedules that are due together mostly share their expression.
  const signatures = new Set(due.map(({ signature }) => signature));
  const nextTicks = new Map(
    [...signatures].map((text) => [text, orElse(() => nextTick(timingOf(text), databaseTime), null)]),
  );
  const unreadable = due.filter(({ signature }) => nextTicks.get(signature) === null);
  if (unreadable[0]) {
    // Left for a worker with a newer Node, so that it holds up no other schedule.
    await postponeSchedules(session, unreadable);
    throw new UsageError(
      `The schedule "${unreadable[0].name}" has a time zone or an expression that this worker cannot read: ${unreadable[0].signature}`,
    );
  }
  const notices = await addTicks(
    session,
    due.map(({ name, signature, tickedAt, job }) => {
      return {
        name,
        isModule: false,
        from: tickedAt,
        to: databaseTime,
        nextAt: nextTicks.get(signature) as number,
        job,
      };
    }),
  );
  return { ...times, nextAt: databaseTime, notices };
}
