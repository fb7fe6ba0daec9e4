import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import type { Failure } from '../job/rules/decide.ts';
import { now } from '../util/clock.ts';
import { Child, type ChildListener } from './child.ts';
import { turnToSpawn } from './process/child-process.ts';
import { SingleUsePool } from './single-use/pool.ts';
import type { ChildSetup, ClaimedJob, TaskModule } from './types.ts';

export interface PoolListener extends Pick<ChildListener, 'onEnded' | 'storeFor' | 'onTimed' | 'onUnloadable'> {
  onIdle(): void;
}

const FIRST_BACKOFF = 100;
const MAX_BACKOFF = 10_000;

/** A fixed number of slots, each kept filled with a warm child. It knows nothing of the database. */
export class Pool {
  /** Runs fresh and sandboxed jobs. Each one keeps a warm child idle, so that no more jobs run than there are slots. */
  readonly singleUse: SingleUsePool;
  readonly size: number;
  /** How many children have been replaced. */
  restarts = 0;
  /** Why the latest child failed to start, until one has started. */
  startProblem: string | undefined;
  readonly #setup: ChildSetup;
  readonly #listener: PoolListener;
  readonly #children = new Set<Child>();
  /** A stack: the child that became idle last is used first, because its modules are loaded and its caches are warm. */
  readonly #idle: Child[] = [];
  /** Limits concurrent starts. Too many at once would make each so slow that it would hit the load timeout. */
  readonly #spawning = new PQueue({ concurrency: availableParallelism() * 4 });
  readonly #rawWriters = new WeakSet<TaskModule>();
  readonly #closing = new AbortController();
  readonly #slots: Promise<void>[];
  /** Resolves when each slot's first child is ready, or has failed to start. */
  readonly warm: Promise<void>;

  constructor(size: number, setup: ChildSetup, listener: PoolListener) {
    this.size = size;
    this.#setup = setup;
    this.#listener = listener;
    this.singleUse = new SingleUsePool(size, setup, {
      ...listener,
      onEnded(job, ending) {
        listener.onEnded(job, ending);
        listener.onIdle();
      },
    });
    this.#slots = Array.from({ length: size }, () => this.#keepFilled());
    this.warm = this.#spawning.onIdle();
  }

  get idle(): number {
    return Math.max(this.#idle.length - this.singleUse.busy, 0);
  }

  /** The jobs that children have been given and that have not ended. */
  get jobs(): ClaimedJob[] {
    return [...this.#children, this.singleUse].flatMap(({ jobs }) => jobs);
  }

  /** What each slot is doing. A job in a process of its own takes the place of an idle child. */
  get occupants(): { pid?: number; job?: ClaimedJob }[] {
    const warm = [...this.#children].map(({ process: { pid }, jobs: [job] }) => ({ pid, job }));
    return [...this.singleUse.occupants, ...warm.filter(({ job }) => job), ...warm.filter(({ job }) => !job)].slice(
      0,
      this.size,
    );
  }

  /**
   * Whether a child may get several of this task's jobs at once. Not if each needs its own process, or if the worker
   * could not tell which job used the memory or wrote the raw output.
   */
  takesBatches(module: TaskModule): boolean {
    return !module.policy.fresh && module.policy.maxMemory === null && !this.#rawWriters.has(module);
  }

  /**
   * Gives jobs of one task to an idle child. Except for the first, a job that has not started by `startBy` ends
   * unstarted.
   */
  run(jobs: ClaimedJob[], startBy: number): void {
    const first = jobs[0] as ClaimedJob;
    if (first.policy.fresh) this.singleUse.run(first);
    else (this.#idle.pop() as Child).run(jobs, startBy);
  }

  /** Replaces each child that has loaded any code, as soon as it has no job. */
  renew(): void {
    for (const child of this.#children) child.retire();
  }

  /** Kills the children that have a matching job. What they were running ends as `failure`. */
  interrupt(matches: (job: ClaimedJob) => boolean, failure: Failure, grace: number): void {
    for (const child of this.#children) if (child.jobs.some(matches)) child.kill(failure, grace);
    this.singleUse.interrupt(matches, failure, grace);
  }

  /**
   * Like `interrupt`, but spares a child that also holds other jobs, because it may already be running one of those.
   */
  interruptAlone(matches: (job: ClaimedJob) => boolean, failure: Failure, grace: number): void {
    for (const child of this.#children)
      if (child.jobs.length === 1 && child.jobs.some(matches)) child.kill(failure, grace);
    this.singleUse.interrupt(matches, failure, grace);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    for (const child of this.#children) child.kill();
    await Promise.all([...this.#slots, this.singleUse.close()]);
  }

  async #keepFilled(): Promise<void> {
    const { signal } = this.#closing;
    for (let backoff = 0; !signal.aborted; ) {
      const { child, spawnedAt, started } = await this.#spawning.add(() => this.#spawn());
      const problem = await child?.gone;
      if (child) this.#children.delete(child);
      this.restarts++;
      if (problem === undefined || now() - spawnedAt > MAX_BACKOFF) backoff = 0;
      if (problem === undefined) continue;
      if (!started) this.startProblem = problem;
      this.#setup.log[started ? 'warn' : 'error']({ retryIn: backoff }, '%s', problem);
      // Polls the signal, because waiting on it would add one listener for each slot.
      for (const until = now() + backoff; now() < until && !signal.aborted; ) await sleep(FIRST_BACKOFF);
      backoff = Math.min(Math.max(backoff * 2, FIRST_BACKOFF), MAX_BACKOFF);
    }
  }

  /** Resolves once the child is ready or gone. */
  async #spawn(): Promise<{ child?: Child; spawnedAt: number; started?: boolean }> {
    await turnToSpawn();
    const spawnedAt = now();
    return new Promise((resolve) => {
      if (this.#closing.signal.aborted) return resolve({ spawnedAt });
      let finish: ((started: boolean) => void) | undefined = (started) => {
        finish = undefined;
        if (started) this.startProblem = undefined;
        resolve({ child, spawnedAt, started });
      };
      const child = new Child(this.#setup, {
        ...this.#listener,
        onRawOutput: (module) => this.#rawWriters.add(module),
        onIdle: () => {
          finish?.(true);
          this.#idle.push(child);
          this.#listener.onIdle();
        },
        onUnavailable: () => {
          finish?.(false);
          if (this.#idle.includes(child)) this.#idle.splice(this.#idle.indexOf(child), 1);
        },
      });
      this.#children.add(child);
    });
  }
}
