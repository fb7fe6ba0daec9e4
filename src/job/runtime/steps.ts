import { AsyncLocalStorage } from 'node:async_hooks';
import type { TaskContext } from '../api/task.ts';
import { ResultError, UsageError } from '../errors/classes.ts';
import { encodeJson } from '../json/encode.ts';
import { identifier, refuse } from '../options/check.ts';
import { ChainBudget, type ChainedJob, chainedJob } from '../rules/follow-ups.ts';
import type { JobStore } from './host.ts';

/** The chained jobs that are stored together: with one step's result, or with the attempt's completion. */
class Chain {
  readonly jobs: ChainedJob[] = [];
  readonly budget = new ChainBudget();
  readonly owner: Steps;
  closed = false;

  constructor(owner: Steps) {
    this.owner = owner;
  }
}

const enclosingStep = new AsyncLocalStorage<Chain>();

/** `ctx.step` and `ctx.enqueue` for one attempt. */
export class Steps {
  readonly #store: JobStore;
  readonly #attempt: { mayBeStored: boolean; isOver(): boolean };
  readonly #chain: Chain = new Chain(this);
  readonly #running = new Set<Promise<unknown>>();
  readonly #names = new Set<string>();

  constructor(store: JobStore, attempt: { mayBeStored: boolean; isOver(): boolean }) {
    this.#store = store;
    this.#attempt = attempt;
  }

  /** The jobs enqueued outside any step. */
  get chained(): ChainedJob[] {
    return this.#chain.jobs;
  }

  async settled(): Promise<void> {
    while (this.#running.size > 0) await Promise.allSettled(this.#running);
  }

  readonly enqueue = (task: string, payload?: unknown, options?: unknown): void => {
    const inside = enclosingStep.getStore();
    const chain = inside?.owner === this ? inside : this.#chain;
    this.#checkOpen('enqueue');
    if (chain.closed) throw new UsageError('ctx.enqueue was called after its step had returned. Await what calls it');
    const job = chainedJob(task, payload, options);
    chain.budget.spend(job);
    chain.jobs.push(job);
  };

  readonly step: TaskContext['step'] = async (name, fn) => {
    identifier(name, "A step's name");
    if (typeof fn !== 'function') refuse("A step's second argument", 'a function', fn);
    this.#checkOpen('step');
    // A second step with this name would silently get the first one's result.
    if (this.#names.has(name)) throw new UsageError(`Two steps are named "${name}". Give each a name of its own`);
    this.#names.add(name);
    const result = this.#resultOf(name, fn);
    this.#running.add(result);
    try {
      // Decoded even the first time, so that every attempt sees the same value.
      return JSON.parse(await result);
    } catch (error) {
      this.#names.delete(name);
      throw error;
    } finally {
      this.#running.delete(result);
    }
  };

  async #resultOf(name: string, fn: () => unknown): Promise<string> {
    const stored = this.#attempt.mayBeStored ? await this.#store.readStep(name) : undefined;
    if (stored !== undefined) return stored;
    const chain = new Chain(this);
    const value = await enclosingStep.run(chain, fn);
    chain.closed = true;
    const result = encodeJson(value ?? null, `step ${JSON.stringify(name)}: result`, ResultError);
    this.#checkOpen('step');
    await this.#store.saveStep(name, result, chain.jobs);
    return result;
  }

  #checkOpen(method: string): void {
    if (this.#attempt.isOver()) throw new UsageError(`ctx.${method} was used after its attempt had ended. Await it`);
  }
}
