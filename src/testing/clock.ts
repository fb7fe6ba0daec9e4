// A TestQueue's clock. It is the one that all our SQL reads, so delays, sleeps, limits and schedules follow it unaided.
import { queryValue, type Session } from '../store/connection/session.ts';

const clockFunction = (name: string, volatility: string) => `
  create or replace function runner.${name}() returns timestamptz language sql ${volatility} as $$
    select coalesce(held_at, pg_catalog.${name}() + ahead_by) from runner.test_clock
  $$`;

/** Makes the schema's clock movable. It runs at the real one's speed, except while it is held. */
export async function installClock(session: Session): Promise<void> {
  await session.query(
    `create table runner.test_clock as select interval '0' as ahead_by, null::timestamptz as held_at;
     ${clockFunction('now', 'stable')};
     ${clockFunction('clock_timestamp', 'volatile')}`,
  );
}

/** In microseconds since 1970, as every time here is. */
export async function readClock(session: Session): Promise<number> {
  return Number(await queryValue(session, 'select runner.to_micros(runner.now())'));
}

/** Stops the clock, so that what comes due does not depend on how long jobs take to run. Returns its time. */
export async function holdClock(session: Session): Promise<number> {
  await session.query('update runner.test_clock set held_at = runner.now()');
  return readClock(session);
}

/** Moves a clock that is held. It never goes back. */
export async function advanceClock(session: Session, to: number): Promise<void> {
  // In seconds: the days of a difference between times would be added by the calendar, across daylight saving.
  await session.query(
    `update runner.test_clock
     set held_at = target, ahead_by = ahead_by + make_interval(secs => extract(epoch from target - held_at))
     from runner.from_micros($1) as target where target > held_at`,
    [to],
  );
}

/** It catches up with the real time that passed while it was held, so that it is never behind `Date.now()`. */
export async function releaseClock(session: Session): Promise<void> {
  await session.query('update runner.test_clock set held_at = null');
}

export async function resetClock(session: Session): Promise<void> {
  await session.query("update runner.test_clock set ahead_by = '0', held_at = null");
}
