import { setTimeout } from 'node:timers/promises';
import { now } from '../job/clock.ts';
import type { TroubleLog } from './log.ts';

const RETRY_DELAY = 250;

/** Like a sleep, but an abort only ends it early. */
export function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return setTimeout(milliseconds, undefined, { signal }).catch(() => {});
}

/**
 * Runs `step` until `signal` aborts, outliving its failures. The pause after each run is `interval` of how long that
 * run took.
 */
export async function repeat(
  step: () => Promise<unknown>,
  interval: (took: number) => number,
  trouble: TroubleLog,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const began = now();
    try {
      await step();
      trouble.succeeded();
      await pause(interval(now() - began), signal);
    } catch (error) {
      if (!signal.aborted) trouble.failed(error);
      await pause(RETRY_DELAY, signal);
    }
  }
}
