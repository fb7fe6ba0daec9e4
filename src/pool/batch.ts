import { type BatchHeader, frame, jobFrame, Order } from '../child/protocol.ts';
import { now } from '../job/clock.ts';
import { MB } from '../job/size.ts';
import type { TaskModule, Work } from './work.ts';

const TIGHT_CAP = 512 * MB;

/** The worker's account of the jobs, all of one task, that one child was given: which runs, and which are left. */
export class Batch {
  readonly module: TaskModule;
  /** After this time the child starts none but the first. */
  readonly startBy: number;
  /** It was given one job only. */
  readonly solo: boolean;
  /** It was given none, and is only to load the module and describe it. */
  readonly describes: boolean;
  readonly #jobs: Work[];
  #ended = 0;
  #mayMarkLate = false;
  #phase: 'sent' | 'loading' | 'running' | 'between' = 'sent';
  #phaseBeganAt = now();

  constructor(module: TaskModule, jobs: Work[], startBy: number) {
    this.#jobs = jobs;
    this.solo = jobs.length === 1;
    this.describes = jobs.length === 0;
    this.module = module;
    // No job may start once an earlier one's deadline can have passed, or the kill meant for that one would hit it.
    this.startBy = jobs.reduce(
      (by, { policy }) => Math.min(by, this.#phaseBeganAt + (policy.timeout ?? Infinity)),
      startBy,
    );
  }

  get frames(): string {
    const { name: task, entry, build, policy: own } = this.module;
    if (this.describes) return frame(Order.Describe, { entry, build });
    const header: BatchHeader = { task, entry, build, count: this.#jobs.length, startBy: this.startBy };
    if (!own.fresh && (own.maxMemory ?? Infinity) <= TIGHT_CAP) header.frugal = true;
    if (!this.module.sandbox && this.#jobs.some(({ policy }) => policy.trace))
      header.traces = this.#jobs.map(({ policy }) => policy.trace);
    let frames = frame(Order.Batch, header);
    for (const { id, token, attempt, policy, payload } of this.#jobs) {
      frames += jobFrame(id, token, attempt, policy.maxAttempts, payload);
    }
    return frames;
  }

  get loading(): boolean {
    return this.#phase === 'loading' || this.describes;
  }

  get running(): Work | undefined {
    return this.#phase === 'running' ? this.next : undefined;
  }

  /** The first job that has not ended. */
  get next(): Work | undefined {
    return this.#jobs[this.#ended];
  }

  get unended(): Work[] {
    return this.#jobs.slice(this.#ended);
  }

  get ended(): number {
    return this.#ended;
  }

  /** When the running job times out, or else when the child has taken too long to start one. */
  deadline(loadTimeout: number): number {
    return this.#phaseBeganAt + (this.running ? (this.running.policy.timeout ?? Infinity) : loadTimeout);
  }

  load(): void {
    if (this.#phase !== 'sent') throw new Error('it loaded a module out of turn');
    this.#enter('loading');
  }

  /** Gives nothing for a mark that was still being written at `withdraw`. The child then sees that it is too late. */
  start(): Work | undefined {
    const job = this.next;
    if (this.#phase === 'running' || !(job || this.#mayMarkLate)) throw new Error('it started a job out of turn');
    if (job) this.#enter('running');
    else this.#mayMarkLate = false;
    return job;
  }

  end(): Work {
    const job = this.running;
    if (!job) throw new Error('it reported on a job that was not running');
    this.#ended++;
    this.#enter('between');
    return job;
  }

  /** The child is done with it. Returns the jobs that did not run, one whose start mark came too late included. */
  close(): Work[] {
    if (this.#phase === 'running' && this.#ended === 0) throw new Error('it dropped a job that it had started');
    this.#phase = 'between';
    return this.withdraw();
  }

  /** Whether `withdraw` would take anything back. */
  get hasWaiting(): boolean {
    return this.#jobs.length > this.#kept;
  }

  /** Takes back the jobs with no start mark. Only sound once all that the child wrote before `startBy` has been read. */
  withdraw(): Work[] {
    this.#mayMarkLate ||= this.hasWaiting;
    return this.#jobs.splice(this.#kept);
  }

  get #kept(): number {
    return this.#phase === 'between' ? this.#ended : this.#ended + 1;
  }

  #enter(phase: 'loading' | 'running' | 'between'): void {
    this.#phase = phase;
    this.#phaseBeganAt = now();
  }
}
