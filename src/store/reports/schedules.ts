import type { Schedule } from '../../job/options/cron.ts';
import { queryJson, type Session } from '../connection/session.ts';

/** The tasks' schedules. `isServed` says whether a live worker has that schedule. */
export function readSchedules(session: Session): Promise<(Schedule & { task: string; isServed: boolean })[]> {
  return queryJson(
    session,
    `select policy -> 'cron' || jsonb_build_object('task', name, 'isServed', exists (
       select from runner.workers where expires_at > runner.now() and policies -> name ? 'cron'
     ))
     from runner.tasks where policy ? 'cron' order by name`,
  );
}
