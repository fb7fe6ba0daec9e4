import { setTimeout } from 'node:timers/promises';
import { now } from '../../util/clock.ts';
import type { FailureLog } from './failure-log.ts';

const RETRY_DELAY = 250;
/** In milliseconds: how often to check a condition that has no event to wait for. */
export const POLL_INTERVAL = 10;

/** Like a sleep, but an abort only ends it early. */
export function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return setTimeout(milliseconds, undefined, { signal }).catch(() => {});
}

export interface Service {
  /** Ends the pause, or skips the next one. */
  hurry(): void;
  stopped: Promise<void>;
}

/**
 * Runs `step` until `signal` aborts, outliving its failures. The pause after each run is `interval` of how long that
 * run took, and of what it gave.
 */
export function repeat<T>(
  step: () => Promise<T>,
  interval: (took: number, result: T) => number,
  failures: FailureLog,
  signal: AbortSignal,
): Service {
  let hurried = new AbortController();
  const hurry = () => hurried.abort();
  const run = async () => {
    while (!signal.aborted) {
      const began = now();
      if (hurried.signal.aborted) hurried = new AbortController();
      try {
        const result = await step();
        failures.succeeded();
        await pause(interval(now() - began, result), hurried.signal);
      } catch (error) {
        if (!signal.aborted) failures.failed(error);
        await pause(RETRY_DELAY, signal);
      }
    }
  };
  signal.addEventListener('abort', hurry);
  return { hurry, stopped: run() };
}
