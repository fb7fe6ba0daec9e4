import { now } from '../job/clock.ts';
import { queryJson, type Session } from './session.ts';

/** The jobs of one task, queue and priority. They are claimed in order of `runAt`, then id. */
export interface Lane {
  task: string;
  queue: string;
  priority: number;
}

/** A place in a lane, at or before its first waiting job. */
export interface LaneHead extends Lane {
  /** Microseconds on the database's clock. */
  runAt: number;
  id: number;
  /** When it is due, on this machine's monotonic clock. */
  dueAt: number;
}

export type LaneHeadJson = [task: string, queue: string, priority: number, runAt: number, id: number, dueIn: number];

export function toLaneHead([task, queue, priority, runAt, id, dueIn]: LaneHeadJson): LaneHead {
  return { task, queue, priority, runAt, id, dueAt: now() + dueIn };
}

export async function surveyLanes(session: Session): Promise<LaneHead[]> {
  return (await queryJson<LaneHeadJson>(session, 'select * from runner.survey()')).map(toLaneHead);
}
