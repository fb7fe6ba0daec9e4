import { describeFailure, type ErrorRecord } from '../job/capture.ts';
import type { Failure } from '../job/decide.ts';
import { TaskTimeoutError, WorkerCrashedError } from '../job/errors.ts';
import { TaskException } from '../job/exception.ts';
import { formatDuration } from '../job/time.ts';
import type { Exit } from './process.ts';

/** A loop, exit or native crash that an earlier job left behind looks like this job's own, so that job is named. */
function afterJob(previousJobId: string | undefined): string {
  return previousJobId === undefined ? '' : ` (its child ran job ${previousJobId} before)`;
}

/** `stray` seemed to be another job's, but may have been this one's: a connection's callbacks belong to whoever opened it. */
export function timeoutFailure(timeout: number, previousJobId?: string, stray?: ErrorRecord): Failure {
  const message = `The task ran past its timeout of ${formatDuration(timeout)} and was killed${afterJob(previousJobId)}`;
  const error = describeFailure(TaskTimeoutError.name, message, { timeout, previousJobId });
  return { cause: 'timeout', error: { ...error, causedBy: stray ? [stray] : [] } };
}

export function crashFailure({ how, ...status }: Exit, stderr: string, previousJobId: string | undefined): Failure {
  const message = `The task's process ${how}${afterJob(previousJobId)}`;
  return {
    cause: 'crash',
    error: describeFailure(WorkerCrashedError.name, message, { ...status, stderr, previousJobId }),
  };
}

// Why a module did not load, in its three ways.

export function loadThrew(error: ErrorRecord): string {
  const place = error.stack
    ?.split('\n')
    .find((line) => /^ +at /.test(line) && !/node:|[/\\]dist[/\\](job|child)[/\\]/.test(line));
  return `${new TaskException(error)}${place ? `\n${place}` : ''}`;
}

export function loadHung(loadTimeout: number): string {
  return `It was still loading after ${formatDuration(loadTimeout)} (see loadTimeout)`;
}

export function loadDied({ how }: Exit, stderr: string): string {
  return `Its process ${how} while loading${stderr && `:\n${stderr.trimEnd()}`}`;
}
