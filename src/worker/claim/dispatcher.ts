import { limitsOf } from '../../job/options/limits.ts';
import type { Ending } from '../../job/rules/outcome.ts';
import type { Policy } from '../../job/rules/policy.ts';
import { isShared } from '../../pool/group-size.ts';
import type { Pool } from '../../pool/pool.ts';
import type { ClaimedJob, TaskModule } from '../../pool/types.ts';
import { Alarm, now } from '../../util/clock.ts';
import { usableCores } from '../../util/machine.ts';
import { Groups } from './groups.ts';
import type { Capacity } from './plan.ts';
import type { Sharing } from './seats.ts';

// All times are in milliseconds.

/** A prefetched job is handed back if it has not started within this time. */
const PREFETCH_START_WITHIN = 100;
/** How much prefetched work may wait for each core. Well inside the time above, so that little is handed back. */
const PREFETCH_PER_CORE = 40;
/** How much prefetched work one child is given at a time. */
const PREFETCH_BATCH = 8;
const MOST_PREFETCHED_JOBS = 4096;

/** Jobs that have slots share a child while they take less than this together, which is about what waking more costs. */
const QUICK_BATCH = 1;
/** How long such jobs wait behind one that turns out to be slow. */
const QUICK_START_WITHIN = 5;
/** How long the next statement waits for such jobs to end, so that it settles them all. */
const GATHER = 2;

/** Jobs quicker than this cannot be waiting for anything, so running more at once than there are cores only costs. */
const CPU_BOUND_DURATION = 0.1;
/** The weight of the latest batch in a task's mean duration. */
const LATEST_WEIGHT = 0.2;

/** The prefetched jobs that one claim has taken of one task. */
interface Prefetched {
  module: TaskModule;
  jobs: ClaimedJob[];
  startBy: number;
}

/** Gives claimed jobs to children, in batches sized by how long each task takes, and holds the prefetched ones. */
export class Dispatcher {
  readonly groups = new Groups();
  readonly #pool: Pool;
  readonly #concurrency: number;
  readonly #cores: number;
  readonly #handBack: (job: ClaimedJob) => void;
  readonly #alarm = new Alarm(() => this.dispatch());
  /** A moving mean of how long each task's jobs take. */
  readonly #durations = new WeakMap<TaskModule, number>();
  readonly #prefetched: Prefetched[] = [];
  /** The jobs that were claimed for a slot and have not ended. Each keeps its slot, whichever child runs it. */
  readonly #inSlots = new Set<ClaimedJob>();
  readonly #slotsByQueue = new Map<ClaimedJob['queue'], number>();
  /** The jobs in slots that are expected to end within `GATHER`. */
  readonly #quick = new Set<ClaimedJob>();
  /** By its last job: each running batch of CPU-bound jobs, and when it is taken to have met a slow one. */
  readonly #cpuBoundBatches = new Map<ClaimedJob, number>();
  #gatherUntil = 0;

  constructor(pool: Pool, concurrency: number, handBack: (job: ClaimedJob) => void) {
    this.#pool = pool;
    this.#concurrency = concurrency;
    this.#cores = Math.min(concurrency, usableCores());
    this.#handBack = handBack;
  }

  /** Every job claimed that has not ended. */
  get jobs(): ClaimedJob[] {
    return [...this.#prefetched.flatMap(({ jobs }) => jobs), ...this.#pool.jobs];
  }

  capacity(reservedSlots: number): Capacity {
    let timeLeft = PREFETCH_PER_CORE * this.#cores;
    let jobsLeft = MOST_PREFETCHED_JOBS;
    for (const { module, jobs } of this.#prefetched) {
      timeLeft -= jobs.length * this.#durationOf(module);
      jobsLeft -= jobs.length;
    }
    // Prefetched jobs get the idle children before any new claim does.
    const idle = this.#prefetched.length > 0 ? 0 : this.#pool.idle;
    const shared = this.#pool.sharedSlots;
    const slotsHeldBy = (name: string) =>
      (this.#slotsByQueue.get(name) ?? 0) + shared.filter(({ queue }) => queue === name).length;
    // A prefetched job needs a slot soon. It would wait in vain near the memory limit, or behind shared children only.
    const mayPrefetch = shared.length < this.#concurrency && !this.#pool.isShortOfMemory;
    const sharing = (): Sharing => ({
      groupSize: (module, queue) => this.groups.nextSize(module, queue),
      slots: shared,
      mostSeats: Math.max(shared.reduce((sum, { seats }) => sum + seats, 0) - reservedSlots, 0),
      slotsOfQueue: slotsHeldBy,
      slotsOfTask: (module) => [...this.#inSlots, ...shared].filter((each) => each.module === module).length,
    });
    return {
      slots: Math.max(Math.min(idle, this.#concurrency - this.#inSlots.size - shared.length - reservedSlots), 0),
      slotsHeldBy,
      sharing,
      quickJobs: (module) => this.#quickJobs(module),
      prefetchRoom: (module) =>
        mayPrefetch && this.#mayPrefetch(module)
          ? Math.max(Math.min(timeLeft / this.#durationOf(module), jobsLeft), 0)
          : undefined,
    };
  }

  /** Until this time, more outcomes are expected at any moment. */
  get gatherUntil(): number {
    return this.#quick.size > 0 ? this.#gatherUntil : 0;
  }

  recordDuration(module: TaskModule, duration: number): void {
    // Its jobs are never prefetched, or run in turn.
    if (isShared(module)) return;
    const before = this.#durations.get(module) ?? duration;
    this.#durations.set(module, before + (duration - before) * LATEST_WEIGHT);
  }

  /** Starts jobs of one task that were claimed for free slots or seats. Those that find none are handed back. */
  start(module: TaskModule, jobs: ClaimedJob[]): void {
    if (!isShared(module)) return this.#startInTurn(module, jobs);
    for (const [size, group] of this.groups.sort(module, jobs)) {
      const left = size > 1 ? this.#pool.share(group, size) : group.splice(this.#pool.idle);
      if (size === 1) this.#startInTurn(module, group);
      for (const job of left) {
        this.groups.onPutBack(job, size);
        this.#handBack(job);
      }
    }
  }

  #startInTurn(module: TaskModule, jobs: ClaimedJob[]): void {
    const quickJobs = this.#quickJobs(module);
    const batches = Math.ceil(jobs.length / Math.max(quickJobs, 1));
    const size = this.#batchSize(module, Math.ceil(jobs.length / batches));
    const time = now();
    if (time > this.#gatherUntil) this.#quick.clear();
    if (quickJobs > 0) this.#gatherUntil = time + GATHER;
    for (const job of jobs) {
      this.#inSlots.add(job);
      this.#countSlots(job, 1);
      if (quickJobs > 0) this.#quick.add(job);
    }
    while (jobs.length > 0 && this.#pool.idle > 0) this.#pool.run(takeBatch(jobs, size), time + QUICK_START_WITHIN);
    for (const job of jobs) this.#handBack(job);
  }

  /** Holds jobs of one task until `dispatch` finds them a child. */
  prefetch(module: TaskModule, jobs: ClaimedJob[]): void {
    if (jobs.length > 0) this.#prefetched.push({ module, jobs, startBy: now() + PREFETCH_START_WITHIN });
  }

  /** For a job that has ended. False if it was prefetched, and so had neither a slot nor a seat. */
  freeSlot(job: ClaimedJob, ending: Ending): boolean {
    this.#quick.delete(job);
    this.#cpuBoundBatches.delete(job);
    const hadSlot = this.#inSlots.delete(job);
    if (hadSlot) this.#countSlots(job, -1);
    if (!isShared(job.module)) return hadSlot;
    if (hadSlot) this.groups.onEndedAlone(job, ending);
    return true;
  }

  /** Gives prefetched jobs to idle children, and hands back those that have waited too long. */
  dispatch(): void {
    for (let oldest = this.#prefetched[0]; oldest; oldest = this.#prefetched[0]) {
      const { module, jobs, startBy } = oldest;
      if (now() >= startBy) {
        for (const job of jobs.splice(0)) this.#handBack(job);
      } else {
        const duration = this.#durationOf(module);
        const isCpuBound = duration < CPU_BOUND_DURATION;
        const notBefore = this.#pool.idle === 0 ? Infinity : isCpuBound ? this.#coreFreeAt() : 0;
        if (notBefore > now()) return this.#alarm.ringBy(Math.min(notBefore, startBy));
        const batch = takeBatch(jobs, this.#batchSize(module, Math.ceil(PREFETCH_BATCH / duration)));
        if (isCpuBound) this.#cpuBoundBatches.set(batch.at(-1) as ClaimedJob, now() + PREFETCH_BATCH * 2);
        this.#pool.run(batch, startBy);
      }
      if (jobs.length === 0) this.#prefetched.shift();
    }
  }

  hasPrefetched(matches: (job: ClaimedJob) => boolean): boolean {
    return this.#prefetched.some(({ jobs }) => jobs.some(matches));
  }

  handBackPrefetched(): void {
    this.#alarm.stop();
    for (const { jobs } of this.#prefetched.splice(0)) for (const job of jobs) this.#handBack(job);
  }

  /** A worker's death leaves all that it holds in doubt, so only quick tasks that are safe to rerun are prefetched. */
  #mayPrefetch(module: TaskModule): boolean {
    return isSafeToRerun(module.policy) && !limitsOf(module.policy) && this.#durationOf(module) <= PREFETCH_BATCH;
  }

  #countSlots({ queue }: ClaimedJob, change: number): void {
    const count = (this.#slotsByQueue.get(queue) ?? 0) + change;
    if (count > 0) this.#slotsByQueue.set(queue, count);
    else this.#slotsByQueue.delete(queue);
  }

  #quickJobs(module: TaskModule): number {
    return Math.floor(QUICK_BATCH / this.#durationOf(module));
  }

  #coreFreeAt(): number {
    return [...this.#cpuBoundBatches.values()].sort((a, b) => b - a)[this.#cores - 1] ?? 0;
  }

  #batchSize(module: TaskModule, wanted: number): number {
    return this.#pool.takesBatches(module) ? wanted : 1;
  }

  /** A task that has not run yet counts as slow. */
  #durationOf(module: TaskModule): number {
    return this.#durations.get(module) ?? Infinity;
  }
}

/** Takes up to `size` jobs from the front. A job with a cap of its own is measured, and so is a batch by itself. */
function takeBatch(jobs: ClaimedJob[], size: number): ClaimedJob[] {
  let count = 0;
  while (count < size && count < jobs.length && !hasCap((jobs[count] as ClaimedJob).policy)) count++;
  return jobs.splice(0, Math.max(count, 1));
}

function hasCap({ maxMemory, maxCpu }: Policy): boolean {
  return maxMemory !== null || Boolean(maxCpu);
}

export function isSafeToRerun({ retryOnCrash, matches }: Policy): boolean {
  return retryOnCrash && matches.crash !== 'noRetry';
}
