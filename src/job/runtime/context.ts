import type { TaskContext, TaskLogger } from '../api/task.ts';
import { NoRetryError, UsageError } from '../errors/classes.ts';
import { boolean, checkOptions } from '../options/check.ts';
import { duration } from '../options/time.ts';
import type { ChainedJob } from '../rules/follow-ups.ts';
import type { Ending } from '../rules/outcome.ts';
import { isFirstClaim } from '../rules/token.ts';
import type { Host, JobStore, RunningJob } from './host.ts';
import { loadScript } from './load-script.ts';
import { encodeProgress, RateLimitedValue } from './progress.ts';
import { Steps } from './steps.ts';

/**
 * Rate limit for `ctx.progress`. The burst lets a task in a busy loop, where no timer fires, still send several values
 * in a row.
 */
const PROGRESS = { interval: 25, burst: 20 };

type Snooze = Extract<Ending, { kind: 'snoozed' }>;

/** The members that `Context` makes on first use, and that every task has. */
const LAZY_MEMBERS = ['signal', 'log', 'tmpDir', 'progress', 'snooze', 'enqueue', 'step', 'load'];

/** The `ctx` of one attempt. Most tasks use little of it, so the costly members are created on first use. */
export class Context implements TaskContext {
  readonly jobId: string;
  readonly task: string;
  readonly queue: string;
  readonly key: string | null;
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly final: boolean;
  readonly #job: RunningJob;
  readonly #host: Host;
  #abortController: AbortController | undefined;
  #log: TaskLogger | undefined;
  #tmpDir: string | undefined;
  #steps: Steps | undefined;
  #progress: RateLimitedValue | undefined;
  #snooze: Snooze | undefined;
  #isClosed = false;

  constructor(task: string, job: RunningJob, host: Host) {
    this.jobId = job.id;
    this.task = task;
    this.queue = job.queue ?? 'default';
    this.key = job.key || null;
    this.attempt = job.attempt;
    this.maxAttempts = job.maxAttempts;
    this.final = job.attempt >= job.maxAttempts;
    this.#job = job;
    this.#host = host;
  }

  // These are static so that a task does not find them on `ctx`.

  /**
   * Wraps the context so that `{ ...ctx }` works. A spread copies only own properties, and defining the lazy members on
   * every context would slow quick jobs. The proxy defines them when the keys are first listed.
   */
  static forTask(context: Context): TaskContext {
    return new Proxy(context, Context.#spreadable);
  }

  static readonly #spreadable: ProxyHandler<Context> = {
    // The getters need the context itself as `this`, since a proxy has no private fields.
    get: (context, key) => context[key as keyof Context],
    ownKeys: (context) => Reflect.ownKeys(context.#withOwnMembers()),
    preventExtensions: (context) => Reflect.preventExtensions(context.#withOwnMembers()),
  };

  static abort(context: Context, reason: Error): void {
    context.#abortController ??= new AbortController();
    context.#abortController.abort(reason);
  }

  static store(context: Context): JobStore {
    return context.#host.store(context.#job);
  }

  /**
   * Resolves when no step is running. The attempt waits for this: a step abandoned after another one threw would do its
   * work without storing the result, and would run again on retry.
   */
  static runningSteps(context: Context): Promise<void> | undefined {
    return context.#steps?.settled();
  }

  /** Ends the attempt, and gives the jobs that it has chained. */
  static close(context: Context): ChainedJob[] | undefined {
    const unsent = context.#progress?.stop();
    if (unsent !== undefined) void Context.store(context).saveProgress(unsent);
    context.#isClosed = true;
    return context.#steps?.chained;
  }

  /** How the attempt ends, if it has snoozed. It does so even if the task caught the error that `ctx.snooze` threw. */
  static snoozed(context: Context): Snooze | undefined {
    return context.#snooze;
  }

  get signal(): AbortSignal {
    this.#abortController ??= new AbortController();
    return this.#abortController.signal;
  }

  get log(): TaskLogger {
    this.#log ??= this.#host.logger(this.task, this.#job);
    return this.#log;
  }

  get tmpDir(): string {
    // A shared child outlives a job that has timed out, and nothing would remove a folder made now.
    if (this.#isClosed && this.#tmpDir === undefined)
      throw new UsageError('ctx.tmpDir was used after its attempt had ended. Await the work that uses it');
    this.#tmpDir ??= this.#host.makeTmpDir(this.#job);
    return this.#tmpDir;
  }

  get inputDir(): string {
    return this.#grantedFolder('input');
  }

  get outputDir(): string {
    return this.#grantedFolder('output');
  }

  get progress(): TaskContext['progress'] {
    return (value) => {
      const json = encodeProgress(value);
      this.#progress ??= new RateLimitedValue(
        (sent) => void Context.store(this).saveProgress(sent),
        PROGRESS.interval,
        PROGRESS.burst,
      );
      if (!this.#isClosed) this.#progress.set(json);
    };
  }

  get snooze(): TaskContext['snooze'] {
    return (length, options = {}) => {
      if (this.#host.sandbox)
        throw new NoRetryError('A sandboxed task cannot snooze, which would let it run without end');
      const { all } = checkOptions(options, { all: boolean });
      this.#snooze = { kind: 'snoozed', delay: duration(length, 'ctx.snooze'), all };
      throw new Error('The job has snoozed. This error only ends its run, so call ctx.snooze where the task awaits it');
    };
  }

  get enqueue(): TaskContext['enqueue'] {
    return this.#host.sandbox ? refuseToEnqueue : this.#lazySteps.enqueue;
  }

  get step(): TaskContext['step'] {
    return this.#lazySteps.step;
  }

  get load(): TaskContext['load'] {
    return (source) => loadScript(source, this.#host.sandbox !== undefined);
  }

  /** Lets a task log `ctx` without triggering the lazy getters, one of which creates a folder. */
  toJSON(): object {
    const { jobId, task, queue, key, attempt, maxAttempts, final } = this;
    return { jobId, task, queue, key, attempt, maxAttempts, final };
  }

  /** Defines the lazy members as own properties. It skips a folder that is not granted, because its getter throws. */
  #withOwnMembers(): this {
    const granted = (['input', 'output'] as const).filter((folder) => this.#host.sandbox?.[folder] !== undefined);
    for (const name of [...LAZY_MEMBERS, ...granted.map((folder) => `${folder}Dir`)]) {
      if (Object.hasOwn(this, name)) continue;
      const get = () => Reflect.get(Context.prototype, name, this);
      Object.defineProperty(this, name, { get, enumerable: true, configurable: true });
    }
    return this;
  }

  #grantedFolder(folder: 'input' | 'output'): string {
    const path = this.#host.sandbox?.[folder];
    if (path !== undefined) return path;
    throw new NoRetryError(`ctx.${folder}Dir is only for a sandboxed task that runner.config.ts grants "${folder}"`);
  }

  get #lazySteps(): Steps {
    // On a job's first claim no step can be stored yet, so the lookup is skipped.
    this.#steps ??= new Steps(Context.store(this), {
      mayBeStored: !isFirstClaim(this.#job.token),
      isOver: () => this.#isClosed,
    });
    return this.#steps;
  }
}

function refuseToEnqueue(): never {
  throw new NoRetryError('A sandboxed task cannot enqueue jobs. Run it as a step of a workflow that does');
}
