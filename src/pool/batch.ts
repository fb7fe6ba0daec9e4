import { type BatchHeader, Command, frame, type JobExtras, jobFrame } from '../child/protocol.ts';
import { MB } from '../job/options/size.ts';
import { now } from '../util/clock.ts';
import type { ClaimedJob, TaskModule } from './types.ts';

/** Under a memory cap this low, a reused child is told to collect its garbage sooner. */
const LOW_MEMORY_LIMIT = 512 * MB;

/**
 * Jobs of one task that a child has been sent. The batch tracks each job until the child starts it. A shared batch's
 * jobs all run at once, and more can be added to it for as long as any is running.
 */
export class Batch {
  readonly module: TaskModule;
  /** The module under the limits that hold for the child now, which can be its one job's own. */
  readonly limited: TaskModule;
  /** The most jobs that the child may run at once. */
  readonly groupSize: number;
  /** After this time the child starts no job but the first, so the worker may take the others back. */
  readonly startBy: number;
  /** How many jobs were sent. With none, the child is only to load the module and describe it. */
  size = 0;
  /** How many the child has started. */
  started = 0;
  /**
   * When the batch was sent, its module began to load, or its previous job ended. The load timeout counts from here.
   */
  waitingSince = now();
  /** Those from `#next` on have not started. */
  #jobs: ClaimedJob[] = [];
  #next = 0;
  #isLoading = false;
  #allowsLateMark = false;

  constructor(module: TaskModule, jobs: ClaimedJob[], startBy: number, groupSize = 1) {
    const only = jobs.length === 1 && groupSize === 1 ? jobs[0] : undefined;
    this.module = module;
    this.limited = only && only.policy !== module.policy ? { ...module, policy: only.policy } : module;
    this.groupSize = groupSize;
    // No job may start after an earlier job's deadline could have passed, or the kill meant for the earlier job would
    // hit it.
    this.startBy = jobs.reduce(
      (by, { policy }) => Math.min(by, this.waitingSince + (policy.timeout ?? Infinity)),
      startBy,
    );
    this.add(jobs);
  }

  add(jobs: ClaimedJob[]): void {
    this.size += jobs.length;
    // A shared batch can last for days, so it lets go of the jobs that have started.
    this.#jobs = this.unstartedCount === 0 ? jobs : this.unstarted.concat(jobs);
    this.#next = 0;
  }

  get unstarted(): ClaimedJob[] {
    return this.#jobs.slice(this.#next);
  }

  get unstartedCount(): number {
    return this.#jobs.length - this.#next;
  }

  /** The frames that send these of its jobs. */
  framesFor(jobs: ClaimedJob[]): string {
    const { name: task, entry, build, policy: own } = this.limited;
    if (this.isDescribing) return frame(Command.Describe, { entry, build });
    const header: BatchHeader = { task, entry, build, count: jobs.length, startBy: this.startBy };
    if (this.isShared) header.isShared = true;
    if (!own.fresh && (own.maxMemory ?? Infinity) <= LOW_MEMORY_LIMIT) header.slowHeapGrowth = true;
    if (jobs.some(hasExtras)) header.extras = jobs.map(extrasOf);
    let frames = frame(Command.Batch, header);
    for (const { id, token, attempt, policy, payload } of jobs) {
      frames += jobFrame(id, token, attempt, policy.maxAttempts, payload);
    }
    return frames;
  }

  get isDescribing(): boolean {
    return this.size === 0;
  }

  get isShared(): boolean {
    return this.groupSize > 1;
  }

  /** Several jobs have run side by side, so harm to the child cannot be laid to any one of them. */
  get hasCompany(): boolean {
    return this.isShared && this.started > 1;
  }

  /** The child is importing the module, so whatever goes wrong now is the module's fault and no job's. */
  get isLoading(): boolean {
    return this.#isLoading || this.isDescribing;
  }

  /** Whether `withdraw` would take anything back. */
  get canWithdraw(): boolean {
    return !this.isShared && this.unstartedCount > this.#kept;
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
    const job = this.#jobs[this.#next];
    if (!job && !this.#allowsLateMark) throw new Error('it started a job out of turn');
    if (job) {
      this.started++;
      this.#next++;
    } else this.#allowsLateMark = false;
    this.#isLoading = false;
    return job;
  }

  /**
   * Takes back the jobs that the child may no longer start. Call it only after reading all that the child wrote before
   * `startBy`.
   */
  withdraw(): ClaimedJob[] {
    if (!this.canWithdraw) return [];
    this.#allowsLateMark = true;
    return this.#jobs.splice(this.#next + this.#kept);
  }

  /** Ends the batch, and returns the jobs that the child did not start. */
  close(): ClaimedJob[] {
    this.#isLoading = false;
    return this.#jobs.splice(this.#next);
  }

  /** The first job starts however late it is. */
  get #kept(): number {
    return this.started === 0 ? 1 : 0;
  }
}

function hasExtras({ queue = 'default', policy }: ClaimedJob): boolean {
  return queue !== 'default' || Boolean(policy.key) || policy.trace !== undefined;
}

function extrasOf({ queue, policy, module }: ClaimedJob): JobExtras {
  return { queue, key: policy.key, trace: module.sandbox ? undefined : policy.trace };
}
