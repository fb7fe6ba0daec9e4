// The schedules that are made at run time. Times are milliseconds since 1970, on the database's clock.
import { type NewSchedule, nextTick } from '../../../job/options/cron.ts';
import type { NewJob } from '../../../job/options/new-job.ts';
import { queryValue, type Session } from '../../connection/session.ts';
import { signatureOf } from '../workers/schedules.ts';

const NOW = 'floor(extract(epoch from runner.clock_timestamp()) * 1000)';

/** Adds or replaces one. A tick that is due stays due, and gets the new job. */
export async function saveSchedule(session: Session, schedule: NewSchedule): Promise<void> {
  const { name, job } = schedule;
  const { task } = JSON.parse(job.envelope);
  // Repeats if it has ticked since the clock was read, because `next_at` might then be the tick that it just had.
  for (let isSaved = false; !isSaved; ) {
    const time = Number(await queryValue(session, `select ${NOW}`));
    const nextAt = nextTick(schedule, time);
    const saved = await queryValue(
      session,
      `with saved as (
         insert into runner.schedules as stored (name, is_module, task, signature, envelope, payload, ticked_at, next_at)
         values ($1, false, $2, $3, $4, $5, runner.from_micros($6::bigint * 1000), runner.from_micros($7::bigint * 1000))
         on conflict (name, is_module) do update
         set (task, signature, envelope, payload) = (excluded.task, excluded.signature, excluded.envelope, excluded.payload),
           -- It must change, so that a worker which has read the old schedule reads it again.
           ticked_at = case
             when stored.signature = excluded.signature then stored.ticked_at else stored.ticked_at - interval '1 ms'
           end,
           next_at = case
             when stored.signature = excluded.signature or stored.next_at <= runner.clock_timestamp() then stored.next_at
             else excluded.next_at
           end
         where stored.signature = excluded.signature or stored.ticked_at <= excluded.ticked_at
           or stored.ticked_at > runner.clock_timestamp()
         returning next_at
       )
       select case when next_at < runner.now() + interval '1 minute' then runner.announce('{"scheduled": true}') else '' end
       from saved`,
      [name, task, signatureOf(schedule), job.envelope, job.payload, time, nextAt === Infinity ? null : nextAt],
    );
    isSaved = saved !== undefined;
  }
}

export async function deleteSchedule(session: Session, name: string): Promise<boolean> {
  const sql = 'delete from runner.schedules where name = $1 and not is_module returning 1';
  return (await session.query(sql, [name])).length > 0;
}

export interface DueSchedule {
  name: string;
  signature: string;
  tickedAt: number;
  job: NewJob;
}

export interface DueSchedules {
  due: DueSchedule[];
  now: number;
  /** The first tick of those that are not due. */
  nextAt: number;
}

export async function readDueSchedules(session: Session, limit: number): Promise<DueSchedules> {
  const reply = await queryValue(
    session,
    `with clock as (select date_trunc('milliseconds', runner.clock_timestamp()) as moment)
     select json_build_object(
       'now', extract(epoch from moment) * 1000,
       'nextAt', (select extract(epoch from min(next_at)) * 1000 from runner.schedules where next_at > moment),
       'due', array(
         select json_build_object(
           'name', name, 'signature', signature, 'tickedAt', extract(epoch from ticked_at) * 1000,
           'job', json_build_object('envelope', envelope, 'payload', payload)
         )
         from runner.schedules where next_at <= moment order by next_at, name limit $1
       )
     )
     from clock`,
    [limit],
  );
  const { due, now, nextAt } = JSON.parse(reply as string);
  return { due, now, nextAt: nextAt ?? Infinity };
}

/** Makes these schedules' ticks due a minute from now. */
export async function postponeSchedules(session: Session, schedules: DueSchedule[]): Promise<void> {
  await session.query(
    `update runner.schedules set next_at = runner.now() + interval '1 minute'
     where name = any ($1) and not is_module and next_at <= runner.now()`,
    [schedules.map(({ name }) => name)],
  );
}
