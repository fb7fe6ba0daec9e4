import { Cron } from 'croner';
import { messageOf, UsageError } from '../errors/classes.ts';
import { encodePayload } from '../json/parse.ts';
import { type Check, checkOptions, identifier, isPlainObject, refuse, text } from './check.ts';
import { encodeEnvelope, type NewJob } from './new-job.ts';

export interface CronOptions {
  /** Five fields, six with the seconds first, or a name such as `'@daily'`. */
  schedule: string;
  /** An IANA name such as `'Europe/Berlin'`. Default `'UTC'`. */
  timeZone?: string;
  payload?: unknown;
  /** Default `'default'`. */
  queue?: string;
}

/** When a schedule ticks. */
export interface Timing {
  schedule: string;
  timeZone: string;
}

/** A module's `cron`, once checked. */
export interface Schedule extends Timing {
  /** JSON text. */
  payload: string;
  queue?: string;
}

const LARGEST_PAYLOAD = 64 * 1024;
const EXPECTED = "a cron expression such as '30 2 * * *'";

/** The first tick after a time, both in milliseconds since 1970. */
export function nextTick({ schedule, timeZone }: Timing, after: number): number {
  return new Cron(schedule, { timezone: timeZone }).nextRun(new Date(after))?.getTime() ?? Infinity;
}

export function tickJob(task: string, { payload, queue }: Schedule): NewJob {
  return { envelope: encodeEnvelope(task, { queue }), payload };
}

const timeZone: Check<string> = (value, name) => {
  try {
    return new Intl.DateTimeFormat('en', { timeZone: text(value, name) }).resolvedOptions().timeZone;
  } catch {
    return refuse(name, "a time zone such as 'Europe/Berlin' or 'UTC'", value);
  }
};

/** Rejects a colon, because croner would read such text as a single date. */
const expression: Check<string> = (value, name) =>
  typeof value === 'string' && /^[^:]+$/.test(value)
    ? value.trim().split(/\s+/).join(' ')
    : refuse(name, EXPECTED, value);

const payload: Check<string> = (value, name) => {
  const json = encodePayload(value);
  return json.length <= LARGEST_PAYLOAD ? json : refuse(name, 'at most 64 KB', value);
};

export const cron: Check<Schedule> = (value, name) => {
  const checks = { schedule: expression, timeZone, payload, queue: identifier };
  const given = isPlainObject(value)
    ? checkOptions(value, checks, (key) => `${name}.${key}`)
    : { schedule: expression(value, name) };
  const schedule = {
    timeZone: 'UTC',
    payload: '{}',
    ...given,
    schedule: expression(given.schedule, `${name}.schedule`),
  };
  requireTicks(schedule, 0, name);
  return schedule;
};

/** What `queue.schedule` was given, once checked. */
export interface NewSchedule extends Timing {
  name: string;
  job: NewJob;
}

export function newSchedule(name: unknown, given: unknown, label = (key: string) => key): NewSchedule {
  if (!isPlainObject(given)) refuse('A schedule', "an object such as { task: 'report', cron: '0 7 * * *' }", given);
  const { task, cron, timeZone: zone = 'UTC', payload: value, ...options } = given as Record<string, unknown>;
  if (options.runAt !== undefined) throw new UsageError('A schedule takes no time to run at, since its cron sets that');
  const timing = { schedule: expression(cron, label('cron')), timeZone: timeZone(zone, label('timeZone')) };
  requireTicks(timing, Date.now(), label('cron'));
  const job = { envelope: encodeEnvelope(task, options, label), payload: payload(value, 'payload') };
  return { name: identifier(name, "The schedule's name"), ...timing, job };
}

function requireTicks(timing: Timing, after: number, name: string): void {
  try {
    if (nextTick(timing, after) === Infinity) throw new Error('No date fits it');
  } catch (error) {
    const why = messageOf(error).replace(/^Cron\w+: /, '');
    throw new UsageError(`${name} must be ${EXPECTED}, but got '${timing.schedule.slice(0, 80)}'. ${why}`);
  }
}
