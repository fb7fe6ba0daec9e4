import { type AbortOrder, Command, frame } from '../../child/protocol.ts';
import type { Failure } from '../../job/rules/decide.ts';
import { Alarm, now } from '../../util/clock.ts';
import type { Attempt } from '../attempt/attempt.ts';
import { sharedTimeoutFailure } from '../failures.ts';
import type { ChildProcess } from '../process/child-process.ts';

// In milliseconds.

/** How long a child with several jobs may block its event loop. */
const LONGEST_BLOCK = 5000;
const PING_INTERVAL = 250;
/** With less, a healthy child would be taken for blocked before it could answer. */
const SHORTEST_GRACE = 50;

export interface WatchdogListener {
  /** How many jobs the child has, started or not. */
  jobCount(): number;
  /** An aborted attempt has not settled within its grace. Only killing the child can end it. */
  onHung(): void;
  /** The event loop is blocked. `overdue` are the attempts that reached their deadlines meanwhile. */
  onBlocked(overdue: Attempt[]): void;
}

/** Attempts that were aborted together. */
interface Abort {
  attempts: Attempt[];
  isTimeout: boolean;
  graceEndsAt: number;
  /** How many signs of life the child had given by then. */
  signs: number;
}

/** Keeps the deadlines of the attempts that share a child, and notices when that child's event loop is blocked. */
export class Watchdog {
  /** Their outcomes wait until the process is gone, even if they settle after all. */
  readonly hung = new Set<Attempt>();
  readonly #attempts: ReadonlyMap<string, Attempt>;
  readonly #process: ChildProcess;
  readonly #killGrace: number;
  readonly #listener: WatchdogListener;
  readonly #alarm = new Alarm((asOf) => this.#check(asOf));
  #aborts: Abort[] = [];
  /** No later than the first deadline. The attempts are searched only then, so one that ends in time costs nothing. */
  #searchAt = Infinity;
  #signs = 0;
  /** When the ping that has had no answer was sent. */
  #pingedAt: number | undefined;
  #isStopped = false;

  constructor(
    attempts: ReadonlyMap<string, Attempt>,
    process: ChildProcess,
    killGrace: number,
    listener: WatchdogListener,
  ) {
    this.#attempts = attempts;
    this.#process = process;
    this.#killGrace = Math.max(killGrace, SHORTEST_GRACE);
    this.#listener = listener;
  }

  watch({ startedAt, deadline }: Attempt): void {
    this.onSignOfLife();
    this.#searchAt = Math.min(this.#searchAt, deadline);
    if (!this.#isStopped) this.#alarm.ringBy(Math.min(deadline, startedAt + PING_INTERVAL));
  }

  /** The child has answered, or has started or ended a job. Output is no such sign, since a busy loop can print. */
  onSignOfLife(): void {
    this.#signs++;
    this.#pingedAt = undefined;
  }

  /** Stops these attempts and aborts their signals, leaving the child's others alone. */
  abort(attempts: Attempt[], failure: Failure): void {
    if (attempts.length === 0) return;
    const ids = attempts.map(({ job }) => job.id);
    const graceEndsAt = now() + this.#killGrace;
    for (const attempt of attempts) attempt.stop(failure);
    this.#process.send(frame(Command.Abort, { ids, reason: failure.error } satisfies AbortOrder));
    this.#aborts.push({ attempts, isTimeout: failure.cause === 'timeout', graceEndsAt, signs: this.#signs });
    this.#alarm.ringBy(graceEndsAt);
  }

  stop(): void {
    this.#isStopped = true;
    this.#alarm.stop();
  }

  #check(asOf: number): void {
    const over = this.#aborts.filter(({ graceEndsAt }) => graceEndsAt <= asOf);
    const isSilent = asOf >= (this.#pingedAt ?? Infinity) + LONGEST_BLOCK && this.#listener.jobCount() > 1;
    if (isSilent || over.some((abort) => this.#isUnheardTimeout(abort)))
      return this.#listener.onBlocked(this.#aborts.filter((abort) => this.#isUnheardTimeout(abort)).flatMap(unsettled));

    this.#aborts = this.#aborts.slice(over.length);
    const hung = over.flatMap(unsettled);
    for (const attempt of hung) this.hung.add(attempt);
    if (hung.length > 0) this.#listener.onHung();
    if (this.#isStopped) return;

    if (asOf >= this.#searchAt) this.#abortOverdue(asOf);
    if (this.#pingedAt === undefined && this.#listener.jobCount() > 1) {
      this.#pingedAt = now();
      this.#process.send(frame(Command.Ping));
    }
    this.#alarm.ringBy(Math.min(this.#searchAt, this.#aborts[0]?.graceEndsAt ?? Infinity, asOf + PING_INTERVAL));
  }

  #isUnheardTimeout({ isTimeout, signs }: Abort): boolean {
    return isTimeout && signs === this.#signs;
  }

  #abortOverdue(asOf: number): void {
    const byTimeout = new Map<number, Attempt[]>();
    this.#searchAt = Infinity;
    for (const attempt of this.#attempts.values()) {
      if (attempt.stoppedFor) continue;
      const timeout = attempt.job.policy.timeout as number;
      if (attempt.deadline > asOf) this.#searchAt = Math.min(this.#searchAt, attempt.deadline);
      else if (!byTimeout.get(timeout)?.push(attempt)) byTimeout.set(timeout, [attempt]);
    }
    for (const [timeout, attempts] of byTimeout) this.abort(attempts, sharedTimeoutFailure(timeout));
  }
}

function unsettled({ attempts }: Abort): Attempt[] {
  return attempts.filter(({ isRunning }) => isRunning);
}
