import { now } from '../../../util/clock.ts';
import { callFunction } from '../../connection/call-function.ts';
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

/** The head of every lane that has jobs and is not paused. */
export async function findLanes(session: Session): Promise<LaneHead[]> {
  const columns = ['task', 'queue', 'priority', 'run_at_micros', 'id', 'due_in'] as const;
  return (await callFunction(session, 'find_lanes', {}, columns)).map((row) => ({
    task: row.task as string,
    queue: row.queue as string,
    priority: Number(row.priority),
    runAt: Number(row.run_at_micros),
    id: Number(row.id),
    dueAt: now() + Number(row.due_in),
  }));
}
