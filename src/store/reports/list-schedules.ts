import type { ScheduleInfo } from '../../job/api/job.ts';
import { nextTick } from '../../job/options/cron.ts';
import { queryJson, type Session } from '../connection/session.ts';
import { timingOf } from '../queries/workers/schedules.ts';

export interface SchedulePage {
  task?: string;
  /** The `cursor` of the last schedule on the page before. */
  after?: string;
  limit?: number;
}

interface ScheduleRow extends Pick<ScheduleInfo, 'name' | 'task' | 'source' | 'cursor' | 'queue' | 'key'> {
  signature: string;
  payload: string;
  tickedAt: string;
  nextAt: string | null;
}

/** In the order of their names. */
export async function listSchedules(
  session: Session,
  { task, after, limit = 100 }: SchedulePage,
): Promise<ScheduleInfo[]> {
  // A cursor is a 0 or a 1 for `is_module`, and then the name.
  const rows = await queryJson<ScheduleRow>(
    session,
    `select json_build_object(
       'name', name, 'task', task, 'signature', signature, 'tickedAt', ticked_at, 'nextAt', next_at,
       'source', case when is_module then 'module' else 'queue' end, 'cursor', concat(is_module::integer, name),
       'payload', coalesce(payload, cron ->> 'payload', '{}'),
       'queue', coalesce(envelope::json ->> 'queue', cron ->> 'queue', 'default'), 'key', envelope::json #>> '{options, key}'
     )
     from runner.schedules as stored
     left join lateral (select policy -> 'cron' as cron from runner.tasks where is_module and name = stored.task) as module on true
     where ($1::text is null or task = $1) and (not is_module or cron is not null)
       and ($2::text is null or (name, is_module) > (substr($2, 2) collate "C", left($2, 1) = '1'))
     order by name, is_module limit $3`,
    [task, after, limit],
  );
  return rows.map(({ signature, payload, tickedAt, nextAt, ...row }) => {
    const timing = timingOf(signature);
    const next = row.source === 'module' ? nextTick(timing, Date.parse(tickedAt)) : Date.parse(nextAt ?? '');
    return {
      ...row,
      cron: timing.schedule,
      timeZone: timing.timeZone,
      payload: JSON.parse(payload),
      nextAt: Number.isFinite(next) ? new Date(next) : null,
    };
  });
}
