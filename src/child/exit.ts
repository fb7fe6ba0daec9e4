// How a child ends: when the worker lets it go, and when a task's code calls `process.exit`.
import type { Socket } from 'node:net';
import timers from 'node:timers';
import { inspect } from 'node:util';
import { now } from '../util/clock.ts';
import { loadedTasks } from './load.ts';
import type { BatchRunner } from './runner.ts';

// In milliseconds. A module may hold a connection or an interval open, and then the event loop never empties.

/** How long the loop gets to empty by itself, where no code has asked for the chance to clean up. */
const BRIEF_WAIT = 20;
/** How long it gets after a `teardown` or a `beforeExit` handler, which may have left work under way. */
const CLEANUP_WAIT = 1000;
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
  after(Math.max(timeLeft - EXIT_HANDLERS_TIME, timeLeft / 2), () => {
    console.error('The child ran out of time to clean up: a teardown or a beforeExit handler had not finished');
    exit();
  });
  // Tasks that share a resource may also share its teardown.
  await settle('A teardown', [...new Set(teardowns)]);

  const heldOpen = after(teardowns.length > 0 ? CLEANUP_WAIT : BRIEF_WAIT, async () => {
    process.off('beforeExit', onEmptied);
    const handlers = process.rawListeners('beforeExit');
    if (handlers.length === 0) exit();
    process.removeAllListeners('beforeExit');
    await settle(
      'A beforeExit handler',
      handlers.map((handler) => () => handler.call(process, 0)),
    );
    after(CLEANUP_WAIT, () => exit());
  });
  const onEmptied = () => clearTimeout(heldOpen);
  process.once('beforeExit', onEmptied);
  commands.unref();
}

/** One that throws does not keep the others from running. */
async function settle(what: string, calls: (() => unknown)[]): Promise<void> {
  const complain = (error: unknown) => console.error(`${what} threw: ${inspect(error)}`);
  await Promise.all(calls.map((call) => new Promise((resolve) => resolve(call())).catch(complain)));
}

/** The timer does not keep the process alive. */
function after(milliseconds: number, run: () => void): NodeJS.Timeout {
  return setTimeout(run, milliseconds).unref();
}
