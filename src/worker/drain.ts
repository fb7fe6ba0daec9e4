import type { Logger } from 'pino';
import { now } from '../job/clock.ts';
import { DatabaseError } from '../job/errors.ts';
import { SHUTDOWN } from '../pool/failures.ts';
import type { Pool } from '../pool/pool.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Loop } from './loop.ts';
import { GLANCE, pause } from './repeat.ts';

/** How long a stopping worker goes on trying to store outcomes, once its jobs have ended. */
const LAST_SETTLE = 4000;

export interface DrainParts {
  loop: Loop;
  dispatcher: Dispatcher;
  pool: Pool;
  log: Logger;
  killGrace: number;
  database: { description: string };
  /** A second call to stop brings it forward. */
  endsAt(): number;
  /** The database has a fault that does not pass. */
  isHopeless(): boolean;
}

/** Claims nothing more, lets running jobs end or kills them, and stores their outcomes. Throws if some are left. */
export async function drain(parts: DrainParts): Promise<void> {
  const { loop, dispatcher, pool, log, endsAt } = parts;
  loop.claiming = false;
  dispatcher.handBackWaiting();
  log.info({ running: pool.jobs.length }, 'worker stopping');
  await waitWhile(() => pool.jobs.length > 0 && now() < endsAt());
  pool.interrupt(() => true, SHUTDOWN, parts.killGrace);
  await waitWhile(() => pool.jobs.length > 0);

  const settleBy = now() + LAST_SETTLE;
  const isWorthMore = () => loop.unsettled.length > 0 && !parts.isHopeless() && now() < endsAt();
  await waitWhile(() => !loop.quiet && (now() < settleBy || isWorthMore()));
  if (loop.unsettled.length === 0) return;
  const error = new DatabaseError(
    `Stopped without storing ${loop.unsettled.length} outcome(s) in ${parts.database.description}. ` +
      'Their jobs will be reclaimed as lost',
  );
  log.error('%s', error.message);
  throw error;
}

async function waitWhile(condition: () => boolean): Promise<void> {
  while (condition()) await pause(GLANCE);
}
