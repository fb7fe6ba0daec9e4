// How a child ends: when the worker lets it go, and when a task's code calls `process.exit`.
import type { Socket } from 'node:net';
import timers from 'node:timers';
import { inspect } from 'node:util';
import { now } from '../util/clock.ts';
import { loadedTasks } from './load.ts';
import type { BatchRunner } from './runner.ts';

// In milliseconds.
const POLL_INTERVAL = 5;
/** For work that a `teardown` or a `beforeExit` handler has started and not awaited. */
const LONGEST_WAIT = 2000;
/** What is kept for the `exit` handlers, if cleaning up takes all the time that there is. */
const EXIT_HANDLERS_TIME = 500;

// Captured at import, before a task can mock them.
const { exit } = process;
const { setTimeout, clearTimeout } = timers;

let isExiting = false;

/**
 * Makes `process.exit` throw where it would end other jobs: in a finished job's leftover code, in another task's
 * module, or in a job that shares its child. The worker hears of it as of an uncaught error, and replaces the child.
 */
export function guardExit(runner: BatchRunner): void {
  let isHandlingUncaught = false;
  process.on('uncaughtExceptionMonitor', () => {
    isHandlingUncaught = true;
    queueMicrotask(() => {
      isHandlingUncaught = false;
    });
  });
  process.exit = (...args) => {
    if (isExiting || runner.mayExit) return exit(...args);
    // An `uncaughtException` handler that throws ends the process. The worker has heard of that exception already.
    if (isHandlingUncaught) return undefined as never;
    const error = new Error(`process.exit(${args[0] ?? ''}) was refused, since it could have ended other jobs`);
    runner.reportAhead(error);
    throw error;
  };
  // For `import { exit } from 'node:process'`, if a preloaded module has already imported that.
  process.getBuiltinModule('node:module').syncBuiltinESMExports();
}

/** Awaits each loaded task's `teardown`, and then exits as a Node program does. The worker kills it at `killAt`. */
export async function exitGracefully(commands: Socket, killAt: number): Promise<void> {
  const teardowns = loadedTasks().flatMap(({ teardown }) => teardown ?? []);
  const timeLeft = killAt - now();
  isExiting = true;
  commands.unref();
  after(Math.max(timeLeft - EXIT_HANDLERS_TIME, timeLeft / 2), () => {
    console.error('The child ran out of time to clean up: a teardown or a beforeExit handler had not finished');
    exit();
  });
  // Tasks that share a resource may also share its teardown.
  const untilTornDown = await cleanUp('A teardown', [...new Set(teardowns)]);

  let hasEmptied = false;
  const onEmptied = () => {
    hasEmptied = true;
  };
  process.once('beforeExit', onEmptied);
  await untilTornDown();
  if (hasEmptied) return;

  // Something holds the event loop open, so Node would never emit `beforeExit`.
  const handlers = process.off('beforeExit', onEmptied).rawListeners('beforeExit');
  process.removeAllListeners('beforeExit');
  const calls = handlers.map((handler) => () => handler.call(process, 0));
  if (calls.length > 0) await (await cleanUp('A beforeExit handler', calls))();
  exit();
}

/**
 * Awaits the calls. One that throws does not keep the others from running. The function that it gives waits for the work
 * that they have started and not awaited, which shows as more timers, sockets and requests than there were before.
 */
async function cleanUp(what: string, calls: (() => unknown)[]): Promise<() => Promise<void>> {
  const before = process.getActiveResourcesInfo().length;
  const complain = (error: unknown) => console.error(`${what} threw: ${inspect(error)}`);
  // A call may await a timer that does not keep the process alive by itself.
  const keepAlive = setTimeout(() => {}, 2 ** 30);
  await Promise.all(calls.map((call) => new Promise((resolve) => resolve(call())).catch(complain)));
  clearTimeout(keepAlive);
  return async () => {
    const giveUpAt = now() + LONGEST_WAIT;
    do await new Promise<void>((resolve) => after(POLL_INTERVAL, resolve));
    while (process.getActiveResourcesInfo().length > before && now() < giveUpAt);
  };
}

/** The timer does not keep the process alive. */
function after(milliseconds: number, run: () => void): void {
  setTimeout(run, milliseconds).unref();
}
