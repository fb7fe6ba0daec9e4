import { NoRetryError } from './errors.ts';
import type { Host, JobOrder, JobStore } from './host.ts';
import type { ChainedJob } from './sequel.ts';
import { Steps } from './steps.ts';
import type { TaskContext, TaskLogger } from './task.ts';

/** What a task sees of its attempt. Most tasks use little of it, so the costly parts are made on first use. */
export class Context implements TaskContext {
  readonly jobId: string;
  readonly task: string;
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly final: boolean;
  readonly #job: JobOrder;
  readonly #host: Host;
  #aborter: AbortController | undefined;
  #log: TaskLogger | undefined;
  #tmpDir: string | undefined;
  #steps: Steps | undefined;
  #over = false;

  constructor(task: string, job: JobOrder, host: Host) {
    this.jobId = job.id;
    this.task = task;
    this.attempt = job.attempt;
    this.maxAttempts = job.maxAttempts;
    this.final = job.attempt >= job.maxAttempts;
    this.#job = job;
    this.#host = host;
  }

  // These are static so that a task does not find them on `ctx`.

  static abort(context: Context, reason: Error): void {
    context.#aborter ??= new AbortController();
    context.#aborter.abort(reason);
  }

  static store(context: Context): JobStore {
    return context.#host.store(context.#job);
  }

  /** A step that is left behind, say by a sibling's error, would do its work without storing it, and so do it again. */
  static stepsUnderWay(context: Context): Promise<void> | undefined {
    return context.#steps?.settled();
  }

  /** Ends the attempt, and gives the jobs that it has chained. */
  static close(context: Context): ChainedJob[] | undefined {
    context.#over = true;
    return context.#steps?.chained;
  }

  get signal(): AbortSignal {
    this.#aborter ??= new AbortController();
    return this.#aborter.signal;
  }

  get log(): TaskLogger {
    this.#log ??= this.#host.logger(this.task, this.#job);
    return this.#log;
  }

  get tmpDir(): string {
    this.#tmpDir ??= this.#host.makeTmpDir(this.#job);
    return this.#tmpDir;
  }

  get inputDir(): string {
    return this.#granted('input');
  }

  get outputDir(): string {
    return this.#granted('output');
  }

  get enqueue(): TaskContext['enqueue'] {
    return this.#host.sandbox ? refuseToEnqueue : this.#durable.enqueue;
  }

  get step(): TaskContext['step'] {
    return this.#durable.step;
  }

  #granted(folder: 'input' | 'output'): string {
    const path = this.#host.sandbox?.[folder];
    if (path !== undefined) return path;
    throw new NoRetryError(`ctx.${folder}Dir is only for a sandboxed task that runner.config.ts grants "${folder}"`);
  }

  get #durable(): Steps {
    // No claim came before the first, so nothing can be stored yet.
    this.#steps ??= new Steps(Context.store(this), { mayBeStored: this.#job.token > 1, isOver: () => this.#over });
    return this.#steps;
  }
}

function refuseToEnqueue(): never {
  throw new NoRetryError('A sandboxed task cannot enqueue jobs. Run it as a step of a workflow that does');
}
