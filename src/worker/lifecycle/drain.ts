import { DatabaseError } from '../../job/errors/classes.ts';
import { SHUTDOWN } from '../../pool/failures.ts';
import { now } from '../../util/clock.ts';
import { POLL_INTERVAL, pause } from '../loops/repeat.ts';
import type { WorkerParts } from './wiring.ts';

/** In milliseconds: how long a stopping worker tries to store outcomes once its jobs have ended, at the least. */
const SHORTEST_FINAL_SETTLE = 4000;

/** Both can change while the drain goes on. */
export interface DrainLimits {
  endsAt(): number;
  /** The database gives an error that retrying cannot fix. */
  hasGivenUp(): boolean;
}

/** Claims nothing more, lets running jobs end or kills them, and stores their outcomes. Throws if some are left. */
export async function drain(parts: WorkerParts, { endsAt, hasGivenUp }: DrainLimits): Promise<void> {
  const { settings, connections, executor, dispatcher, pool, log } = parts;
  executor.isClaiming = false;
  dispatcher.handBackPrefetched();
  pool.wind();
  log.info({ running: pool.jobs.length }, 'worker stopping');
  await waitWhile(() => pool.jobs.length > 0 && now() < endsAt());
  pool.interrupt(() => true, SHUTDOWN, settings.killGrace);
  await waitWhile(() => pool.jobs.length > 0);

  const settleBy = now() + SHORTEST_FINAL_SETTLE;
  const unsettled = () => executor.settler.unsettled.length;
  const mayStillSettle = () => unsettled() > 0 && !hasGivenUp() && now() < endsAt();
  await waitWhile(() => !executor.isQuiet && (now() < settleBy || mayStillSettle()));
  if (unsettled() === 0) return;
  const error = new DatabaseError(
    `Stopped without storing ${unsettled()} outcome(s) in ${connections.main.description}. ` +
      'Their jobs will be reclaimed as lost',
  );
  log.error('%s', error.message);
  throw error;
}

async function waitWhile(condition: () => boolean): Promise<void> {
  while (condition()) await pause(POLL_INTERVAL);
}
