import type { UncaughtError } from '../../child/protocol.ts';
import type { Failure } from '../../job/rules/decide.ts';
import { Alarm, now } from '../../util/clock.ts';
import type { Attempt } from '../attempt/attempt.ts';
import type { Batch } from '../batch.ts';
import { logSuspects, suspectOfBlocking, type Verdict, verdictOn } from '../blame.ts';
import type { ChildProcess } from '../process/child-process.ts';
import type { ChildSetup, ClaimedJob } from '../types.ts';
import { Watchdog } from './watchdog.ts';

/** In milliseconds: how long a blocked child that has had its grace gets to print its stack. */
const STACK_GRACE = 100;

export interface SupervisedChild {
  process: ChildProcess;
  attempts: ReadonlyMap<string, Attempt>;
  kill(verdict?: Verdict, grace?: number): void;
  /** A job has hung, so the child is to take no more. */
  onLingering(): void;
}

/** Deals with one job's trouble in a shared child, so that the child's other jobs go on wherever they can. */
export class Supervisor {
  readonly watchdog: Watchdog;
  readonly #batch: Batch;
  readonly #setup: ChildSetup;
  readonly #child: SupervisedChild;
  /** Set once the child lingers. */
  #lingerLimit: Alarm | undefined;

  constructor(batch: Batch, setup: ChildSetup, child: SupervisedChild) {
    this.#batch = batch;
    this.#setup = setup;
    this.#child = child;
    this.watchdog = new Watchdog(child.attempts, child.process, setup.killGrace, {
      jobCount: () => this.#jobCount,
      onHung: () => this.#linger(),
      onBlocked: (overdue) => this.#onBlocked(overdue),
    });
  }

  /** The jobs that have ignored their signals, and are held until the child's other jobs have ended. */
  get hungJobs(): ClaimedJob[] {
    return Array.from(this.watchdog.hung, ({ job }) => job);
  }

  /** Every job that is left has hung, so nothing is lost by killing the child. */
  get hasOnlyHung(): boolean {
    return this.#jobCount > 0 && this.#jobCount === this.watchdog.hung.size;
  }

  stopJobs(matches: (job: ClaimedJob) => boolean, failure: Failure): void {
    const attempts = this.#running.filter(({ job, stoppedFor }) => !stoppedFor && matches(job));
    this.watchdog.abort(attempts, failure);
  }

  /**
   * A connection's callbacks are attributed to the job that opened it, so the job that an error seems to come from is
   * only a suspect. It runs again alone, and the others go on.
   */
  onUncaughtError({ origin, failure }: UncaughtError): void {
    const suspect = origin && this.#child.attempts.get(origin.jobId);
    if (!suspect) return this.#child.kill({ failure });
    if (suspect.stoppedFor) return;
    suspect.excuse(1);
    this.watchdog.abort([suspect], failure);
  }

  stop(): void {
    this.watchdog.stop();
    this.#lingerLimit?.stop();
  }

  get #jobCount(): number {
    return this.#child.attempts.size + this.#batch.unstartedCount;
  }

  get #running(): Attempt[] {
    return [...this.#child.attempts.values()].filter(({ isRunning }) => isRunning);
  }

  #linger(): void {
    if (this.hasOnlyHung) return this.#child.kill();
    if (this.#lingerLimit) return;
    const [hung] = this.watchdog.hung;
    const timeout = this.#batch.module.policy.timeout ?? this.#setup.timeout ?? Infinity;
    this.#lingerLimit = Alarm.at(now() + timeout, () => this.#child.kill());
    this.#setup.log.warn(
      { ...hung?.origin },
      'A job has not settled since its signal aborted. Its child is killed once its other jobs have ended',
    );
    this.#child.onLingering();
  }

  #onBlocked(overdue: Attempt[]): void {
    const [only] = this.#child.attempts.size === 1 ? overdue : [];
    if (only?.stoppedFor)
      return this.#child.kill(verdictOn(only, only.stoppedFor), Math.min(this.#setup.killGrace, STACK_GRACE));
    logSuspects(this.#setup.log, suspectOfBlocking(this.#running, overdue), 'It blocked its event loop');
    this.#child.kill();
  }
}
