import type { TaskException } from './exception.ts';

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
  'error' | 'timeout' | 'crash' | 'lost' | 'shutdown' | 'unknown-task' | 'bad-payload' | 'bad-result';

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
  lateOutcome?: LateOutcome;
}

export interface Job {
  id: string;
  task: string;
  queue: string;
  priority: number;
  status: JobStatus;
  payload: unknown;
  result: unknown;
  /** The last attempt's error; `null` once completed. */
  error: AttemptError | null;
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
