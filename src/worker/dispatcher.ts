import { Alarm, now } from '../job/clock.ts';
import type { Pool } from '../pool/pool.ts';
import type { TaskModule, Work } from '../pool/work.ts';
import type { Capacity } from './backlog.ts';

/** A job claimed ahead is handed back if it has not started this many milliseconds later. */
const START_WITHIN = 100;
/** How many milliseconds of work for each child may wait. Well inside `START_WITHIN`, so that little is handed back. */
const HORIZON = 40;
/** The milliseconds of work that one child is given at a time. */
const BATCH_TIME = 8;
const MOST_AHEAD = 4096;
/** The weight of the latest batch in a task's pace. */
const PACE_WEIGHT = 0.2;

interface Parcel {
  module: TaskModule;
  jobs: Work[];
  startBy: number;
}

/** Gives claimed jobs to children, and holds those claimed ahead until one is idle. */
export class Dispatcher {
  readonly #pool: Pool;
  readonly #concurrency: number;
  readonly #handBack: (job: Work) => void;
  readonly #alarm = new Alarm(() => this.dispatch());
  /** Milliseconds a job, as observed. */
  readonly #paces = new WeakMap<TaskModule, number>();
  readonly #waiting: Parcel[] = [];

  constructor(pool: Pool, concurrency: number, handBack: (job: Work) => void) {
    this.#pool = pool;
    this.#concurrency = concurrency;
    this.#handBack = handBack;
  }

  /** Every job claimed that has not ended. */
  get jobs(): Work[] {
    return [...this.#waiting.flatMap(({ jobs }) => jobs), ...this.#pool.jobs];
  }

  get capacity(): Capacity {
    let time = HORIZON * this.#concurrency;
    let count = MOST_AHEAD;
    for (const { module, jobs } of this.#waiting) {
      time -= jobs.length * this.#paceOf(module);
      count -= jobs.length;
    }
    return {
      slots: this.#pool.idle,
      ahead: (module) =>
        this.#mayWait(module) ? Math.max(Math.min(time / this.#paceOf(module), count), 0) : undefined,
    };
  }

  observe(module: TaskModule, pace: number): void {
    const before = this.#paces.get(module) ?? pace;
    this.#paces.set(module, before + (pace - before) * PACE_WEIGHT);
  }

  /** Starts jobs that were claimed for idle children. One whose child has died since is handed back. */
  startNow(jobs: Work[]): void {
    for (const job of jobs) {
      if (this.#pool.idle > 0) this.#pool.run([job], Infinity);
      else this.#handBack(job);
    }
  }

  /** Holds jobs of one task that were claimed ahead. */
  hold(module: TaskModule, jobs: Work[]): void {
    if (jobs.length > 0) this.#waiting.push({ module, jobs, startBy: now() + START_WITHIN });
  }

  dispatch(): void {
    for (let parcel = this.#waiting[0]; parcel; parcel = this.#waiting[0]) {
      const { module, jobs, startBy } = parcel;
      if (now() >= startBy) {
        for (const job of jobs.splice(0)) this.#handBack(job);
      } else if (this.#pool.idle > 0) {
        const size = Math.min(BATCH_TIME / this.#paceOf(module), jobs.length / this.#pool.idle);
        this.#pool.run(jobs.splice(0, Math.ceil(size)), startBy);
      } else {
        return this.#alarm.ringBy(startBy);
      }
      if (jobs.length === 0) this.#waiting.shift();
    }
  }

  handBackWaiting(): void {
    this.#alarm.stop();
    for (const { jobs } of this.#waiting.splice(0)) for (const job of jobs) this.#handBack(job);
  }

  /** Only where a rerun is safe, since a worker's death leaves all that it holds in doubt; and only where it pays. */
  #mayWait(module: TaskModule): boolean {
    const { retryOnCrash, matches } = module.policy;
    return retryOnCrash && matches.crash !== 'noRetry' && this.#paceOf(module) <= BATCH_TIME;
  }

  #paceOf(module: TaskModule): number {
    return this.#paces.get(module) ?? Infinity;
  }
}
