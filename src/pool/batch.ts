import { type BatchHeader, frame, jobFrame, Order } from '../child/protocol.ts';
import { MB } from '../job/options/size.ts';
import { now } from '../util/clock.ts';
import type { ClaimedJob, TaskModule } from './types.ts';

/** Under a memory cap this low, a reused child is told to collect its garbage sooner. */
const TIGHT_CAP = 512 * MB;

/** The jobs, all of one task, that were sent to a child together. It holds each until the child starts that. */
export class Batch {
  readonly module: TaskModule;
  /** After this time the child starts no job but the first, so the worker may take the others back. */
  readonly startBy: number;
  /** How many jobs were sent. With none, the child is only to load the module and describe it. */
  readonly size: number;
  /** How many the child has started. */
  started = 0;
  /** Since when the child has had no job of this batch running. */
  waitingSince = now();
  readonly #jobs: ClaimedJob[];
  #isLoading = false;
  #mayMarkLate = false;

  constructor(module: TaskModule, jobs: ClaimedJob[], startBy: number) {
    this.module = module;
    this.size = jobs.length;
    this.#jobs = jobs;
    // No job may start once an earlier one's deadline can have passed, or the kill meant for that one would hit it.
    this.startBy = jobs.reduce(
      (by, { policy }) => Math.min(by, this.waitingSince + (policy.timeout ?? Infinity)),
      startBy,
    );
  }

  get frames(): string {
    const { name: task, entry, build, policy: own } = this.module;
    if (this.isDescribing) return frame(Order.Describe, { entry, build });
    const header: BatchHeader = { task, entry, build, count: this.size, startBy: this.startBy };
    if (!own.fresh && (own.maxMemory ?? Infinity) <= TIGHT_CAP) header.frugal = true;
    if (!this.module.sandbox && this.#jobs.some(({ policy }) => policy.trace))
      header.traces = this.#jobs.map(({ policy }) => policy.trace);
    let frames = frame(Order.Batch, header);
    for (const { id, token, attempt, policy, payload } of this.#jobs) {
      frames += jobFrame(id, token, attempt, policy.maxAttempts, payload);
    }
    return frames;
  }

  get isDescribing(): boolean {
    return this.size === 0;
  }

  /** The child is importing the module, so whatever goes wrong now is the module's fault and no job's. */
  get isLoading(): boolean {
    return this.#isLoading || this.isDescribing;
  }

  get unstarted(): ClaimedJob[] {
    return this.#jobs.slice(this.started);
  }

  /** Whether `withdraw` would take anything back. */
  get canWithdraw(): boolean {
    return this.#jobs.length > Math.max(this.started, 1);
  }

  markLoading(): void {
    if (this.#isLoading || this.started > 0) throw new Error('it loaded a module out of turn');
    this.#isLoading = true;
    this.waitingSince = now();
  }

  /**
   * Gives the job that a start mark stands for. Gives nothing for a mark that was still being written at `withdraw`:
   * the child checks the time after writing it, and so does not run that job.
   */
  markStarted(): ClaimedJob | undefined {
    const job = this.#jobs[this.started];
    if (!job && !this.#mayMarkLate) throw new Error('it started a job out of turn');
    if (job) this.started++;
    else this.#mayMarkLate = false;
    this.#isLoading = false;
    return job;
  }

  /** Takes back the jobs that the child may no longer start. All that it wrote before `startBy` must have been read. */
  withdraw(): ClaimedJob[] {
    this.#mayMarkLate ||= this.canWithdraw;
    return this.#jobs.splice(Math.max(this.started, 1));
  }

  /** The child is done with this batch. Gives the jobs that it has not started. */
  close(): ClaimedJob[] {
    this.#isLoading = false;
    return this.#jobs.splice(this.started);
  }
}
