import type { Schedule, Timing } from '../../../job/options/cron.ts';
import type { NewJob } from '../../../job/options/new-job.ts';
import { queryJson, type Session } from '../../connection/session.ts';
import { packJobs } from '../jobs/add-jobs.ts';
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

export function signatureOf({ schedule, timeZone }: Timing): string {
  return `${schedule} ${timeZone}`;
}

export function timingOf(signature: string): Timing {
  const split = signature.lastIndexOf(' ');
  return { schedule: signature.slice(0, split), timeZone: signature.slice(split + 1) };
}

/** Forgets these tasks' schedules unless another live worker has one, so that no missed tick is ever made up for them. */
export async function dropSchedules(
  session: Session,
  worker: Registration | undefined,
  tasks: string[],
): Promise<void> {
  await session.query(
    `delete from runner.schedules where is_module and name = any ($2) and task not in (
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
    `insert into runner.schedules as stored (name, task, signature, ticked_at)
     values ($1, $1, $2, coalesce(runner.from_micros($3::bigint * 1000), date_trunc('milliseconds', runner.now())))
     on conflict (name, is_module) do update set (signature, ticked_at) = (
       select case when takes_over then excluded.signature else stored.signature end,
         case when takes_over then greatest(stored.ticked_at, excluded.ticked_at) else stored.ticked_at end
       from (
         select stored.signature <> excluded.signature and not exists (
           select from ${LIVE_POLICIES} as live
           where live.name = $1 and concat(policy #>> '{cron, schedule}', ' ', policy #>> '{cron, timeZone}') = stored.signature
         ) as takes_over
       ) as decided
     )
     returning extract(epoch from ticked_at) * 1000, signature = $2, floor(extract(epoch from runner.clock_timestamp()) * 1000)`,
    [task, signatureOf(schedule), since],
  );
  const state = { tickedAt: Number(tickedAt), now: Number(now) };
  return { ...state, countsFrom: isOwn === 't' ? state.tickedAt : Math.max(state.tickedAt, since ?? state.now) };
}

/** One job that stands for every tick of a schedule in (`from`, `to`]. Times are as in `ScheduleState`. */
export interface Tick {
  name: string;
  isModule: boolean;
  from: number;
  to: number;
  /** Stored for a schedule that was made at run time. Infinite if it never ticks again. */
  nextAt?: number;
  job: NewJob;
}

/** Adds the jobs of those ticks that no other worker has. Returns the notices sent. */
export async function addTicks(session: Session, ticks: Tick[]): Promise<Notice[]> {
  const { envelopes, picks, payloads } = packJobs(ticks.map(({ job }) => job));
  const notices = await queryJson(session, 'select unnest(runner.add_ticks($1, $2, $3))', [
    JSON.stringify(ticks.map(({ job: _job, ...tick }, i) => ({ ...tick, pick: picks[i] }))),
    `[${envelopes.join()}]`,
    payloads,
  ]);
  return notices.flatMap((json) => toNotice(json) ?? []);
}
