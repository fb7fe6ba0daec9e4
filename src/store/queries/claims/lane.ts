import { now } from '../../../util/clock.ts';
import { callForValue } from '../../connection/call-function.ts';
import type { Session } from '../../connection/session.ts';

/** The jobs of one task, queue and priority. They are claimed in order of `runAt`, then id. */
export interface Lane {
  task: string;
  queue: string;
  priority: number;
}

/** A position in a lane, at or before its first waiting job. */
export interface LaneHead extends Lane {
  /** Microseconds on the database's clock. */
  runAt: number;
  id: number;
  /** When it is due, on this machine's monotonic clock. */
  dueAt: number;
}

/** Sorts the older first. */
export function byPosition(a: LaneHead, b: LaneHead): number {
  return a.runAt - b.runAt || a.id - b.id;
}

/** As `lane_head.sql` and `poll.sql` write it. */
export type LaneHeadJson = [task: string, queue: string, priority: number, runAt: number, id: number, dueIn: number];

export function toLaneHead([task, queue, priority, runAt, id, dueIn]: LaneHeadJson): LaneHead {
  return { task, queue, priority, runAt, id, dueAt: now() + dueIn };
}

export interface Poll {
  /** The head of every lane that has jobs and is not paused. */
  heads: LaneHead[];
  hasCancellations: boolean;
  hasNewSignals: boolean;
  hasExpiredJobs: boolean;
  hasExpiredLeases: boolean;
  /** In milliseconds, of the schedules made at run time. Null if there is none. */
  nextTickIn: number | null;
}

export async function poll(session: Session): Promise<Poll> {
  const { lanes, ...rest } = JSON.parse((await callForValue(session, 'poll', {})) as string);
  return { ...rest, heads: lanes.map(toLaneHead) };
}
