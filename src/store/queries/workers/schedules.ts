import type { Schedule } from '../../../job/options/cron.ts';
import type { NewJob } from '../../../job/options/new-job.ts';
import { queryJson, type Session } from '../../connection/session.ts';
import { LIVE_POLICIES } from './live-policies.ts';
import { type Notice, toNotice } from './notices.ts';
import type { Registration } from './workers.ts';

/** In milliseconds since 1970, on the database's clock. */
export interface ScheduleState {
  tickedAt: number;
  /** The caller's schedule owes a job for any tick after this. */
  countsFrom: number;
  now: number;
}

function signatureOf({ schedule, timeZone }: Schedule): string {
  return `${schedule} ${timeZone}`;
}

/** Forgets these tasks' schedules unless another live worker has one, so that no missed tick is ever made up for them. */
export async function dropSchedules(
  session: Session,
  worker: Registration | undefined,
  tasks: string[],
): Promise<void> {
  await session.query(
    `delete from runner.schedules where task = any ($2) and task not in (
       select name from ${LIVE_POLICIES} as live where worker is distinct from $1 and policy ? 'cron'
     )`,
    [worker?.id, tasks],
  );
}

/**
 * A task has one row, however many versions of its schedule are deployed. The row is kept for the version that made it
 * for as long as a live worker has that version. Any other version counts from `since`: the time up to which the caller
 * has dealt with it, or else the present.
 */
export async function readSchedule(
  session: Session,
  task: string,
  schedule: Schedule,
  since?: number,
): Promise<ScheduleState> {
  const [[tickedAt, isOwn, now] = []] = await session.query(
    `insert into runner.schedules as stored
     values ($1, $2, coalesce(runner.from_micros($3::bigint * 1000), date_trunc('milliseconds', runner.now())))
     on conflict (task) do update set (signature, ticked_at) = (
       select case when takes_over then excluded.signature else stored.signature end,
         case when takes_over then greatest(stored.ticked_at, excluded.ticked_at) else stored.ticked_at end
       from (
         select stored.signature <> excluded.signature and not exists (
           select from ${LIVE_POLICIES} as live
           where name = $1 and concat(policy #>> '{cron, schedule}', ' ', policy #>> '{cron, timeZone}') = stored.signature
         ) as takes_over
       ) as decided
     )
     returning extract(epoch from ticked_at) * 1000, signature = $2, floor(extract(epoch from runner.clock_timestamp()) * 1000)`,
    [task, signatureOf(schedule), since],
  );
  const state = { tickedAt: Number(tickedAt), now: Number(now) };
  return { ...state, countsFrom: isOwn === 't' ? state.tickedAt : Math.max(state.tickedAt, since ?? state.now) };
}

/** Adds the job that stands for every tick up to `state.now`, unless another worker has. Returns the notices sent. */
export async function addTick(session: Session, task: string, state: ScheduleState, job: NewJob): Promise<Notice[]> {
  const notices = await queryJson(
    session,
    `with ticked as (
       update runner.schedules set ticked_at = runner.from_micros($3::bigint * 1000)
       where task = $1 and ticked_at = runner.from_micros($2::bigint * 1000) returning task
     )
     select unnest((runner.add_jobs(envelopes => $4, picks => null, payloads => $5)).heads) from ticked`,
    [task, state.tickedAt, state.now, `[${job.envelope}]`, job.payload],
  );
  return notices.flatMap((json) => toNotice(json) ?? []);
}
