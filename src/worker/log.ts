import { destination, type Logger, pino } from 'pino';
import { now } from '../job/clock.ts';
import { messageOf } from '../job/errors.ts';
import { TaskException } from '../job/exception.ts';
import type { Outcome } from '../job/outcome.ts';
import { isPermanent } from '../store/error-kinds.ts';
import type { WorkerSettings } from './options.ts';

const LONGEST_BACKLOG = 16 * 1024 * 1024;

let stdout: ReturnType<typeof destination> | undefined;
let gathered = '';

/**
 * Never waits for whoever reads stdout, since deadlines are kept on this thread. Past a backlog, lines are dropped.
 * The lines of one burst go in one write: the destination alone writes too little at a time to keep up.
 */
export function writeToStdout(line: string): void {
  if (gathered === '') queueMicrotask(flushGathered);
  gathered += line;
}

function flushGathered(): void {
  stdout ??= destination({ sync: false, maxLength: LONGEST_BACKLOG });
  stdout.write(gathered);
  gathered = '';
}

export function workerLog({ logger, logLevel }: WorkerSettings): Logger {
  if (!logger) return pino({ level: logLevel ?? 'info' }, { write: writeToStdout });
  return logLevel ? logger.child({}, { level: logLevel }) : logger;
}

export function logOutcome(log: Logger, outcome: Outcome): void {
  const { id: jobId, task, attempt } = outcome;
  if (outcome.kind === 'completed') log.info({ jobId, task, attempt }, 'completed');
  if (outcome.kind === 'snoozed') log.info({ jobId, task, delay: outcome.delay }, 'snoozed');
  if (outcome.kind !== 'failed') return;
  const { status } = outcome.decision;
  const { cause, error } = outcome.failure;
  const level = status === 'retrying' || status === 'cancelled' ? 'warn' : 'error';
  if (!log.isLevelEnabled(level)) return;
  log[level]({ jobId, task, attempt, cause, error }, '%s: %s', status, String(new TaskException(error)));
}

/** When to stop trying again, after errors that waiting does not mend. */
export interface Patience {
  length: number;
  onOver(error: unknown): void;
}

/** Logs the start and the end of a run of failures, not each one. */
export class TroubleLog {
  readonly #log: Logger;
  readonly #activity: string;
  readonly #patience: Patience | undefined;
  #last: string | undefined;
  #permanentSince: number | undefined;

  constructor(log: Logger, activity: string, patience?: Patience) {
    this.#patience = patience;
    this.#log = log;
    this.#activity = activity;
  }

  failed(error: unknown): void {
    const message = messageOf(error);
    if (message !== this.#last) this.#log.warn('%s failed, and will be tried again. %s', this.#activity, message);
    this.#last = message;
    this.#permanentSince = isPermanent(error) ? (this.#permanentSince ?? now()) : undefined;
    if (this.#patience && now() - (this.#permanentSince ?? Infinity) >= this.#patience.length)
      this.#patience.onOver(error);
  }

  succeeded(): void {
    if (this.#last !== undefined) this.#log.info('%s works again', this.#activity);
    this.#last = undefined;
    this.#permanentSince = undefined;
  }
}
