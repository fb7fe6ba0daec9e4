// Turns the ticks that are due into jobs, for a worker and for TestQueue.
import { UsageError } from '../../job/errors/classes.ts';
import { nextTick, type Schedule, tickJob } from '../../job/options/cron.ts';
import type { Session } from '../../store/connection/session.ts';
import { postponeSchedules, readDueSchedules } from '../../store/queries/jobs/stored-schedules.ts';
import type { Notice } from '../../store/queries/workers/notices.ts';
import { addTicks, readSchedule, type Tick, timingOf } from '../../store/queries/workers/schedules.ts';
import { now } from '../../util/clock.ts';
import { orElse } from '../../util/or-else.ts';

/** How many schedules one statement ticks. */
const BATCH = 1000;

export interface Ticked {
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
    const { name, signature } = unreadable[0];
    throw new UsageError(`The schedule "${name}" has a time zone that this worker does not know: ${signature}`);
  }
  const ticks = due.map(({ name, signature, tickedAt, job }): Tick => {
    const next = nextTicks.get(signature) as number;
    return { name, isModule: false, from: tickedAt, to: databaseTime, nextAt: next, job };
  });
  return { ...times, nextAt: databaseTime, notices: await addTicks(session, ticks) };
}
