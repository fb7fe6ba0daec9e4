import { availableParallelism } from 'node:os';
import { Alarm, now } from '../job/clock.ts';
import { limitsOf } from '../job/limits.ts';
import type { Pool } from '../pool/pool.ts';
import type { TaskModule, Work } from '../pool/work.ts';
import type { Capacity } from './backlog.ts';

// All in milliseconds.

/** A job claimed ahead is handed back if it has not started by then. */
const AHEAD_START_WITHIN = 100;
/** The work that may wait for each core. Well inside `AHEAD_START_WITHIN`, so that little is handed back. */
const HORIZON = 40;
/** The work claimed ahead that one child is given at a time. */
const AHEAD_BATCH = 8;
/** Jobs that have slots share a child while they take less than this together, which is about what waking more costs. */
const QUICK_BATCH = 1;
/** How long those wait behind one that turns out slow. */
const QUICK_START_WITHIN = 5;
/** How long a statement waits for quick jobs to end, so that it settles them all. */
const GATHER = 2;

/** Jobs quicker than this cannot be waiting for anything, so running more at once than there are cores only costs. */
const SPRINT_PACE = 0.1;

const MOST_AHEAD = 4096;
/** The weight of the latest batch in a task's pace. */
const PACE_WEIGHT = 0.2;

interface Parcel {
  module: TaskModule;
  jobs: Work[];
  startBy: number;
}

/** Gives claimed jobs to children, in batches sized by how long each task takes, and holds those claimed ahead. */
export class Dispatcher {
  readonly #pool: Pool;
  readonly #concurrency: number;
  readonly #cores: number;
  readonly #handBack: (job: Work) => void;
  readonly #alarm = new Alarm(() => this.dispatch());
  /** Milliseconds a job, as observed. */
  readonly #paces = new WeakMap<TaskModule, number>();
  readonly #waiting: Parcel[] = [];
  /** Jobs claimed for a slot that have not ended. Each keeps its slot, whichever child runs it. */
  readonly #slotted = new Set<Work>();
  readonly #quick = new Set<Work>();
  /** The last job of each batch of such jobs, and when that batch is taken to have met a slow one. */
  readonly #sprints = new Map<Work, number>();
  #gatherUntil = 0;

  constructor(pool: Pool, concurrency: number, handBack: (job: Work) => void) {
    this.#pool = pool;
    this.#concurrency = concurrency;
    this.#cores = Math.min(concurrency, availableParallelism());
    this.#handBack = handBack;
  }

  /** Every job claimed that has not ended. */
  get jobs(): Work[] {
    return [...this.#waiting.flatMap(({ jobs }) => jobs), ...this.#pool.jobs];
  }

  capacity(reservedSlots: number): Capacity {
    let time = HORIZON * this.#cores;
    let count = MOST_AHEAD;
    for (const { module, jobs } of this.#waiting) {
      time -= jobs.length * this.#paceOf(module);
      count -= jobs.length;
    }
    // Those that are held come first.
    const idle = this.#waiting.length > 0 ? 0 : this.#pool.idle;
    return {
      slots: Math.max(Math.min(idle, this.#concurrency - this.#slotted.size - reservedSlots), 0),
      running: (queue) => [...this.#slotted].filter((job) => job.queue === queue).length,
      quick: (module) => this.#quickCount(module),
      ahead: (module) =>
        this.#mayWait(module) ? Math.max(Math.min(time / this.#paceOf(module), count), 0) : undefined,
    };
  }

  /** Until this time, more outcomes are expected at any moment. */
  get gatherUntil(): number {
    return this.#quick.size > 0 ? this.#gatherUntil : 0;
  }

  observe(module: TaskModule, pace: number): void {
    const before = this.#paces.get(module) ?? pace;
    this.#paces.set(module, before + (pace - before) * PACE_WEIGHT);
  }

  /** Starts jobs of one task that were claimed for idle children. Any whose child has died since are handed back. */
  start(module: TaskModule, jobs: Work[]): void {
    const fit = this.#quickCount(module);
    const size = this.#sizeFor(module, Math.ceil(jobs.length / Math.ceil(jobs.length / Math.max(fit, 1))));
    const time = now();
    if (time > this.#gatherUntil) this.#quick.clear();
    if (fit > 0) this.#gatherUntil = time + GATHER;
    for (const job of jobs) {
      this.#slotted.add(job);
      if (fit > 0) this.#quick.add(job);
    }
    while (jobs.length > 0 && this.#pool.idle > 0) this.#pool.run(jobs.splice(0, size), time + QUICK_START_WITHIN);
    for (const job of jobs) this.#handBack(job);
  }

  /** Holds jobs of one task that were claimed ahead. */
  hold(module: TaskModule, jobs: Work[]): void {
    if (jobs.length > 0) this.#waiting.push({ module, jobs, startBy: now() + AHEAD_START_WITHIN });
  }

  /** Frees the slot of a job that has ended. False if it was claimed ahead, and had none. */
  vacate(job: Work): boolean {
    this.#quick.delete(job);
    this.#sprints.delete(job);
    return this.#slotted.delete(job);
  }

  /** Gives held jobs to idle children, and hands back those that have waited too long. */
  dispatch(): void {
    for (let parcel = this.#waiting[0]; parcel; parcel = this.#waiting[0]) {
      const { module, jobs, startBy } = parcel;
      if (now() >= startBy) {
        for (const job of jobs.splice(0)) this.#handBack(job);
      } else {
        const pace = this.#paceOf(module);
        const isSprint = pace < SPRINT_PACE;
        const notBefore = this.#pool.idle === 0 ? Infinity : isSprint ? this.#coreFreeAt() : 0;
        if (notBefore > now()) return this.#alarm.ringBy(Math.min(notBefore, startBy));
        const batch = jobs.splice(0, this.#sizeFor(module, Math.ceil(AHEAD_BATCH / pace)));
        if (isSprint) this.#sprints.set(batch.at(-1) as Work, now() + AHEAD_BATCH * 2);
        this.#pool.run(batch, startBy);
      }
      if (jobs.length === 0) this.#waiting.shift();
    }
  }

  isHolding(matches: (job: Work) => boolean): boolean {
    return this.#waiting.some(({ jobs }) => jobs.some(matches));
  }

  handBackWaiting(): void {
    this.#alarm.stop();
    for (const { jobs } of this.#waiting.splice(0)) for (const job of jobs) this.#handBack(job);
  }

  /** Only where a rerun is safe, since a worker's death leaves all that it holds in doubt; and only where it pays. */
  #mayWait(module: TaskModule): boolean {
    const { retryOnCrash, matches } = module.policy;
    return (
      retryOnCrash && matches.crash !== 'noRetry' && !limitsOf(module.policy) && this.#paceOf(module) <= AHEAD_BATCH
    );
  }

  #quickCount(module: TaskModule): number {
    return Math.floor(QUICK_BATCH / this.#paceOf(module));
  }

  #coreFreeAt(): number {
    return [...this.#sprints.values()].sort((a, b) => b - a)[this.#cores - 1] ?? 0;
  }

  #sizeFor(module: TaskModule, wanted: number): number {
    return this.#pool.takesBatches(module) ? wanted : 1;
  }

  #paceOf(module: TaskModule): number {
    return this.#paces.get(module) ?? Infinity;
  }
}
