import { AsyncLocalStorage } from 'node:async_hooks';
import type { CheckedTask } from '../job/api/task.ts';
import { inTrace } from '../job/options/tracing.ts';
import { Context } from '../job/runtime/context.ts';
import type { Host, RunningJob } from '../job/runtime/host.ts';
import type { Origin } from '../job/runtime/logger.ts';
import type { ReplayCache } from '../job/runtime/resume.ts';
import { type AttemptEnding, failureFrom, runAttempt } from '../job/runtime/run-attempt.ts';
import { nextTurn, now } from '../util/clock.ts';
import { orElse } from '../util/or-else.ts';
import { loadedTask, loadTask } from './load.ts';
import { memoryFrame, setSlowHeapGrowth } from './memory.ts';
import { type BatchHeader, followUpFrame, frame, type ModuleRef, Report, type UncaughtError } from './protocol.ts';
import { report } from './report.ts';

const { chdir, cwd } = process;
const INITIAL_CWD = cwd();
const STARTED = frame(Report.Started);

/** Runs the batches that this child is given, one job at a time. */
export class BatchRunner {
  /**
   * Tracks which attempt, or which module's import, started the current async code, so that its output and errors are
   * attributed correctly.
   */
  readonly #owner = new AsyncLocalStorage<Context | ModuleRef['entry']>();
  readonly #host: Host;
  readonly #debug: boolean;
  readonly #replayCache: ReplayCache = new Map();
  #running: { task: CheckedTask; context: Context } | undefined;
  #entry: string | undefined;
  #halted = false;

  constructor(host: Host, debug = false) {
    this.#host = host;
    this.#debug = debug;
  }

  async run(header: BatchHeader, jobs: RunningJob[]): Promise<void> {
    const task = loadedTask(header) ?? (await this.load(header));
    this.#entry = header.entry;
    setSlowHeapGrowth(header.slowHeapGrowth);
    if (!task) return;
    // A job's outcome and the next one's start share a write.
    let unsent = '';
    const began = now();
    for (const [i, job] of jobs.entries()) {
      if (this.#halted || isLate(header, i)) break;
      report(unsent + STARTED);
      unsent = '';
      // Check again after writing the start mark: the worker takes back every job that had no start mark at `startBy`.
      if (isLate(header, i)) break;
      const extras = header.extras?.[i];
      unsent = await inTrace(extras?.trace, () => this.#attempt(task, header.task, Object.assign(job, extras)));
    }
    report(unsent + frame(Report.Idle, Math.round((now() - began) * 1000)));
  }

  abort(reason: Error): void {
    this.#halted = true;
    if (this.#running) Context.abort(this.#running.context, reason);
  }

  /** Reports an uncaught exception or unhandled rejection. */
  reportUncaught(thrown: unknown): void {
    this.#halted = true;
    const owner = this.#owner.getStore();
    const current = this.#isCurrent(owner);
    const origin = current || owner instanceof Context ? this.origin() : undefined;
    report(
      frame(Report.Uncaught, {
        origin,
        current,
        failure: failureFrom(thrown, this.#running?.task ?? {}),
      } satisfies UncaughtError),
    );
  }

  origin(): Origin | undefined {
    const owner = this.#owner.getStore();
    const context = owner instanceof Context ? owner : this.#running?.context;
    return context && { jobId: context.jobId, task: context.task };
  }

  load(module: ModuleRef): Promise<CheckedTask | undefined> {
    this.#entry = module.entry;
    return this.#owner.run(module.entry, loadTask, module);
  }

  /**
   * Whether code with this owner belongs to the current work. Code with no owner does, and so does code that the
   * current module started while it loaded.
   */
  #isCurrent(owner: Context | string | undefined): boolean {
    if (!(owner instanceof Context)) return (owner ?? this.#entry) === this.#entry;
    const running = this.#running;
    // A workflow's code may have begun in an earlier resumption.
    return running?.task.isWorkflow ? owner.jobId === running.context.jobId : owner === running?.context;
  }

  async #attempt(task: CheckedTask, name: string, job: RunningJob): Promise<string> {
    const context = new Context(name, job, this.#host);
    this.#running = { task, context };
    const ending = await this.#owner.run(
      context,
      runAttempt,
      this.#debug ? withBreakpoint(task) : task,
      job.payload,
      context,
      this.#replayCache,
    );
    // Node raises unhandled rejections only between turns of the event loop. Wait one, so that they count against this
    // attempt.
    await nextTurn();
    this.#running = undefined;
    // The job may have changed directory, perhaps to its `tmpDir`, which is about to be removed. The next job must not
    // start there.
    if (orElse(cwd, '') !== INITIAL_CWD) chdir(INITIAL_CWD);
    return memoryFrame() + framesOf(ending);
  }
}

function isLate({ startBy }: BatchHeader, index: number): boolean {
  return index > 0 && now() > startBy;
}

function withBreakpoint(task: CheckedTask): CheckedTask {
  const { run } = task;
  return {
    ...task,
    run(payload, ctx) {
      // biome-ignore lint/suspicious/noDebugger: this is where `jobs replay --inspect-brk` pauses
      debugger;
      // Step into this call to reach the task.
      return run(payload, ctx);
    },
  };
}

function framesOf(ending: AttemptEnding): string {
  switch (ending.kind) {
    case 'completed':
      return `${ending.chained?.map((job) => followUpFrame({ job })).join('') ?? ''}${Report.Completed}${ending.result}\n`;
    case 'failed':
      return frame(Report.Failed, ending.failure);
    case 'snoozed':
      return frame(Report.Snoozed, { delay: ending.delay, all: ending.all });
    case 'suspended': {
      const { calls, ...rest } = ending.suspension;
      return calls.map(followUpFrame).join('') + frame(Report.Suspended, rest);
    }
  }
}
