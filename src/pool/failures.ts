import { describeFailure, type ErrorRecord } from '../job/errors/capture.ts';
import {
  JobCancelledError,
  OutOfMemoryError,
  TaskTimeoutError,
  WorkerCrashedError,
  WorkerShutdownError,
} from '../job/errors/classes.ts';
import { TaskException } from '../job/errors/exception.ts';
import { formatSize } from '../job/options/size.ts';
import { formatDuration } from '../job/options/time.ts';
import type { Failure } from '../job/rules/decide.ts';
import type { Ending } from '../job/rules/outcome.ts';
import type { Exit } from './process/child-process.ts';

/** A loop, exit or native crash that an earlier job left behind looks like this job's own, so that job is named. */
function afterJob(previousJobId: string | undefined): string {
  return previousJobId === undefined ? '' : ` (its child ran job ${previousJobId} before)`;
}

/**
 * `uncaught` is an error that was attributed to another job. It is listed as a cause because it may be this job's: a
 * shared connection's callbacks are attributed to the job that opened it.
 */
export function timeoutFailure(timeout: number, previousJobId?: string, uncaught?: ErrorRecord): Failure {
  const message = `The task ran past its timeout of ${formatDuration(timeout)} and was killed${afterJob(previousJobId)}`;
  const error = describeFailure(TaskTimeoutError.name, message, { timeout, previousJobId });
  return { cause: 'timeout', error: { ...error, causedBy: uncaught ? [uncaught] : [] } };
}

/** In a shared child, it is not yet known whether the abort will be enough. */
export function sharedTimeoutFailure(timeout: number): Failure {
  const message = `The task ran past its timeout of ${formatDuration(timeout)} and was stopped`;
  return { cause: 'timeout', error: describeFailure(TaskTimeoutError.name, message, { timeout }) };
}

export function memoryFailure(maxMemory: number, previousJobId: string | undefined): Failure {
  const message = `The task went over its maxMemory of ${formatSize(maxMemory)} and was killed${afterJob(previousJobId)}`;
  return { cause: 'memory', error: describeFailure(OutOfMemoryError.name, message, { maxMemory, previousJobId }) };
}

export function totalMemoryFailure(totalMemory: number): Failure {
  const message =
    `The worker and its children together went over their totalMemory of ${formatSize(totalMemory)}, ` +
    "and this task's child was killed as the largest";
  return { cause: 'memory', error: describeFailure(OutOfMemoryError.name, message, { totalMemory }) };
}

/** What Node and V8 print before they abort. */
const OUT_OF_HEAP =
  /^(FATAL ERROR: .*(out of memory|Allocation failed)|# Fatal (JavaScript|process) (out of memory|OOM|invalid size))/m;

/**
 * Searches the attempt's `output` for V8's out-of-memory message, which may be further back than the kept tail of
 * `stderr`.
 */
export function crashFailure(
  { how, ...status }: Exit,
  stderr: string,
  output: string,
  previousJobId?: string,
): Failure {
  const isOutOfHeap = ['SIGABRT', 'SIGTRAP', 'SIGILL'].includes(status.signal ?? '') && OUT_OF_HEAP.test(output);
  const [cause, { name }, what] = isOutOfHeap
    ? (['memory', OutOfMemoryError, 'ran out of JavaScript heap'] as const)
    : (['crash', WorkerCrashedError, how] as const);
  const message = `The task's process ${what}${afterJob(previousJobId)}`;
  return { cause, error: describeFailure(name, message, { ...status, stderr, previousJobId }) };
}

export const SHUTDOWN: Failure = {
  cause: 'shutdown',
  error: describeFailure(WorkerShutdownError.name, 'The task was still running when its worker had to stop'),
};

export const CANCELLED: Failure = {
  cause: 'cancelled',
  error: describeFailure(JobCancelledError.name, 'The job was cancelled while it was running'),
};

/**
 * While the worker is stopping, reports a child killed by SIGINT as a shutdown and not a crash. A supervisor may send
 * SIGINT to every process, and a child cannot ignore it.
 */
export function blameSignal(ending: Ending): Ending {
  const wasSignalled =
    ending.kind === 'failed' && ending.failure.cause === 'crash' && ending.failure.error.args.signal === 'SIGINT';
  return wasSignalled ? { ...ending, failure: SHUTDOWN } : ending;
}

// Messages for the ways in which a module can fail to load.

export function loadThrew(error: ErrorRecord): string {
  const place = error.stack
    ?.split('\n')
    .find((line) => /^ +at /.test(line) && !/node:|[/\\]dist[/\\](job|child|loader|compiler)[/\\]/.test(line));
  return `${new TaskException(error)}${place ? `\n${place}` : ''}`;
}

export function loadHung(loadTimeout: number): string {
  return `It was still loading after ${formatDuration(loadTimeout)} (see loadTimeout)`;
}

export function loadOverran(maxMemory: number): string {
  return `It went over its maxMemory of ${formatSize(maxMemory)} while loading`;
}

export function loadOverranTotal(totalMemory: number): string {
  return `It took the worker over its totalMemory of ${formatSize(totalMemory)} while loading`;
}

export function loadDied({ how }: Exit, stderr: string): string {
  return `Its process ${how} while loading${stderr && `:\n${stderr.trimEnd()}`}`;
}
