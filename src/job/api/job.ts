import type { ErrorRecord } from '../errors/capture.ts';
import type { TaskException } from '../errors/exception.ts';

export const STATUSES = [
  'pending',
  'running',
  'retrying',
  'waiting',
  'completed',
  'failed',
  'crashed',
  'cancelled',
] as const;

export type JobStatus = (typeof STATUSES)[number];

/** `dead` stands for the dead letters: `failed` and `crashed`. */
export type StatusFilter = JobStatus | 'dead';

export type FailureCause =
  | 'error'
  | 'timeout'
  | 'cpu'
  | 'crash'
  | 'memory'
  | 'lost'
  | 'shutdown'
  | 'cancelled'
  | 'unknown-task'
  | 'bad-payload'
  | 'bad-result';

/** How an attempt really ended, reported by its worker after the job had been reclaimed. */
export type LateOutcome =
  { status: 'completed'; at: Date; result: unknown } | { status: 'failed'; at: Date; error: TaskException };

/** One failed attempt. */
export interface AttemptError extends TaskException {
  attempt: number;
  /** Counts from 1, and goes up with each manual retry. */
  round: number;
  at: Date;
  cause: FailureCause;
  /** In milliseconds. Null, like `peakMemory`, if no worker saw the attempt end. */
  duration: number | null;
  /** In bytes, for the child and its subprocesses together. */
  peakMemory: number | null;
  /**
   * The last 64 KB that the attempt printed and logged. Null if it wrote nothing, and always null in a list of jobs.
   */
  output: string | null;
  lateOutcome?: LateOutcome;
}

/** The last 64 KB of what one attempt printed and logged. */
export interface AttemptOutput {
  round: number;
  attempt: number;
  output: string;
}

/** What one attempt used. The last two are for the child and its subprocesses together, and null if not measured. */
export interface Usage {
  /** In milliseconds. */
  duration: number;
  /** In milliseconds. */
  cpuTime: number | null;
  /** In bytes. */
  peakMemory: number | null;
}

export interface Job {
  id: string;
  task: string;
  queue: string;
  priority: number;
  key: string | null;
  debounceKey: string | null;
  status: JobStatus;
  /** The names of the signals for which a workflow has a wait open. */
  waitingFor: string[];
  payload: unknown;
  result: unknown;
  /** The last value given to `ctx.progress`. */
  progress: unknown;
  /** The last attempt's error; `null` once completed. */
  error: AttemptError | null;
  /** Of the last attempt that has ended. Null if none has, or no worker saw it end. */
  usage: Usage | null;
  /** Attempts started in this round. */
  attempt: number;
  retryCount: number;
  maxAttempts: number;
  parentId: string | null;
  createdAt: Date;
  runAt: Date;
  startedAt: Date | null;
  finishedAt: Date | null;
  expiresAt: Date | null;
  /** Every failed attempt, oldest first, kept across manual retries. */
  errors: AttemptError[];
}

/** A queue's state, with counts of its unfinished jobs. */
export interface QueueInfo {
  name: string;
  paused: boolean;
  due: number;
  /** Jobs that are due later, and workflows that wait for their steps. */
  scheduled: number;
  running: number;
}

export interface ScheduleInfo {
  name: string;
  /** A task's own `cron`, which is named for that task, or `queue.schedule`. The two may share a name. */
  source: 'module' | 'queue';
  task: string;
  cron: string;
  timeZone: string;
  payload: unknown;
  queue: string;
  key: string | null;
  /** In the past while a tick waits for a worker. Null if it never ticks again. */
  nextAt: Date | null;
  /** Pass it as `after` for the schedules that follow. */
  cursor: string;
}

/** The payload of an `onDead` job. */
export interface DeadLetter<Payload = unknown> {
  id: string;
  task: string;
  key: string | null;
  /** Null if `truncated`. */
  payload: Payload | null;
  error: ErrorRecord & { cause: FailureCause; attempt: number };
  /** The dead job's payload did not fit in this one. `queue.get(id)` has it. */
  truncated?: true;
}
