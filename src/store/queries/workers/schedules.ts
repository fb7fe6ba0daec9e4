import type { Schedule } from '../../../job/options/cron.ts';
import type { NewJob } from '../../../job/options/new-job.ts';
import { queryJson, type Session } from '../../connection/session.ts';
import { type Notice, toNotice } from './notices.ts';

/** In milliseconds since 1970, on the database's clock. */
export interface ScheduleState {
  tickedAt: number;
  now: number;
}

function signatureOf({ schedule, timeZone }: Schedule): string {
  return `${schedule} ${timeZone}`;
}

/** Forgets the schedules of these tasks that have changed or are gone, so that no missed tick is made up for them. */
export async function declareSchedules(session: Session, tasks: [name: string, schedule?: Schedule][]): Promise<void> {
  const given = tasks.map(([task, schedule]) => ({ task, signature: schedule && signatureOf(schedule) }));
  await session.query(
    `delete from runner.schedules as stored using jsonb_to_recordset($1) as given (task text, signature text)
     where stored.task = given.task and stored.signature is distinct from given.signature`,
    [JSON.stringify(given)],
  );
}

export async function readSchedule(session: Session, task: string, schedule: Schedule): Promise<ScheduleState> {
  const [[tickedAt, now] = []] = await session.query(
    `insert into runner.schedules as stored values ($1, $2, date_trunc('milliseconds', runner.now()))
     on conflict (task) do update set ticked_at = stored.ticked_at
     returning extract(epoch from ticked_at) * 1000, floor(extract(epoch from runner.clock_timestamp()) * 1000)`,
    [task, signatureOf(schedule)],
  );
  return { tickedAt: Number(tickedAt), now: Number(now) };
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
