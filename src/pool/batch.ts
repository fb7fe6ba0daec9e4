import { type BatchHeader, Command, frame, type JobExtras, jobFrame } from '../child/protocol.ts';
import { MB } from '../job/options/size.ts';
import { now } from '../util/clock.ts';
import type { ClaimedJob, TaskModule } from './types.ts';

/** Under a memory cap this low, a reused child is told to collect its garbage sooner. */
const LOW_MEMORY_LIMIT = 512 * MB;

/** Jobs of one task that were sent to a child together. The batch tracks each job until the child starts it. */
export class Batch {
  readonly module: TaskModule;
  /** After this time the child starts no job but the first, so the worker may take the others back. */
  readonly startBy: number;
  /** How many jobs were sent. With none, the child is only to load the module and describe it. */
  readonly size: number;
  /** How many the child has started. */
  started = 0;
  /**
   * When the batch was sent, its module began to load, or its previous job ended. The load timeout counts from here.
   */
  waitingSince = now();
  readonly #jobs: ClaimedJob[];
  #isLoading = false;
  #allowsLateMark = false;

  constructor(module: TaskModule, jobs: ClaimedJob[], startBy: number) {
    this.module = module;
    this.size = jobs.length;
    this.#jobs = jobs;
    // No job may start after an earlier job's deadline could have passed, or the kill meant for the earlier job would
    // hit it.
    this.startBy = jobs.reduce(
      (by, { policy }) => Math.min(by, this.waitingSince + (policy.timeout ?? Infinity)),
      startBy,
    );
  }

  get frames(): string {
    const { name: task, entry, build, policy: own } = this.module;
    if (this.isDescribing) return frame(Command.Describe, { entry, build });
    const header: BatchHeader = { task, entry, build, count: this.size, startBy: this.startBy };
    if (!own.fresh && (own.maxMemory ?? Infinity) <= LOW_MEMORY_LIMIT) header.slowHeapGrowth = true;
    if (this.#jobs.some(hasExtras)) header.extras = this.#jobs.map(extrasOf);
    let frames = frame(Command.Batch, header);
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
   * Handles a start mark, and returns the job that it is for. Returns undefined for a mark that raced with `withdraw`:
   * the child checks the time after writing the mark, so it does not run that job.
   */
  markStarted(): ClaimedJob | undefined {
    const job = this.#jobs[this.started];
    if (!job && !this.#allowsLateMark) throw new Error('it started a job out of turn');
    if (job) this.started++;
    else this.#allowsLateMark = false;
    this.#isLoading = false;
    return job;
  }

  /**
   * Takes back the jobs that the child may no longer start. Call it only after reading all that the child wrote before
   * `startBy`.
   */
  withdraw(): ClaimedJob[] {
    this.#allowsLateMark ||= this.canWithdraw;
    return this.#jobs.splice(Math.max(this.started, 1));
  }

  /** Ends the batch, and returns the jobs that the child did not start. */
  close(): ClaimedJob[] {
    this.#isLoading = false;
    return this.#jobs.splice(this.started);
  }
}

function hasExtras({ queue = 'default', policy }: ClaimedJob): boolean {
  return queue !== 'default' || Boolean(policy.key) || policy.trace !== undefined;
}

function extrasOf({ queue, policy, module }: ClaimedJob): JobExtras {
  return { queue, key: policy.key, trace: module.sandbox ? undefined : policy.trace };
}
