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
import { setFrugal } from './heap.ts';
import { loadedTask, loadTask } from './load.ts';
import { memoryFrame } from './own-memory.ts';
import { attachmentFrame, type BatchHeader, frame, type ModuleRef, Report, type Stray } from './protocol.ts';
import { report } from './report.ts';

const { chdir, cwd } = process;
const HOME = cwd();
const STARTED = frame(Report.Started);

/** Runs the batches that this child is given, one job at a time. */
export class BatchRunner {
  /** Follows an attempt, or a module's loading, into its timers and callbacks, so that what they do is put down to it. */
  readonly #author = new AsyncLocalStorage<Context | ModuleRef['entry']>();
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
    setFrugal(header.frugal);
    if (!task) return;
    // A job's outcome and the next one's start share a write.
    let unsent = '';
    const began = now();
    for (const [i, job] of jobs.entries()) {
      if (this.#halted || isLate(header, i)) break;
      report(unsent + STARTED);
      unsent = '';
      // Checked after the mark is written: the worker takes back only jobs that had no mark at the start-by time.
      if (isLate(header, i)) break;
      unsent = await inTrace(header.traces?.[i], () => this.#attempt(task, header.task, job));
    }
    report(unsent + frame(Report.Idle, Math.round((now() - began) * 1000)));
  }

  abort(reason: Error): void {
    this.#halted = true;
    if (this.#running) Context.abort(this.#running.context, reason);
  }

  /** Reports an uncaught exception or unhandled rejection. */
  stray(thrown: unknown): void {
    this.#halted = true;
    const author = this.#author.getStore();
    const current = this.#isCurrent(author);
    const origin = current || author instanceof Context ? this.origin() : undefined;
    report(
      frame(Report.Stray, { origin, current, failure: failureFrom(thrown, this.#running?.task ?? {}) } satisfies Stray),
    );
  }

  origin(): Origin | undefined {
    const author = this.#author.getStore();
    const context = author instanceof Context ? author : this.#running?.context;
    return context && { jobId: context.jobId, task: context.task };
  }

  load(module: ModuleRef): Promise<CheckedTask | undefined> {
    this.#entry = module.entry;
    return this.#author.run(module.entry, loadTask, module);
  }

  /** What has no author is put down to the work in hand, as is what that work's own module has started. */
  #isCurrent(author: Context | string | undefined): boolean {
    if (!(author instanceof Context)) return (author ?? this.#entry) === this.#entry;
    const running = this.#running;
    // A workflow's code may have begun in an earlier resumption.
    return running?.task.isWorkflow ? author.jobId === running.context.jobId : author === running?.context;
  }

  async #attempt(task: CheckedTask, name: string, job: RunningJob): Promise<string> {
    const context = new Context(name, job, this.#host);
    this.#running = { task, context };
    const ending = await this.#author.run(
      context,
      runAttempt,
      this.#debug ? pausing(task) : task,
      job.payload,
      context,
      this.#replayCache,
    );
    // Node raises an unhandled rejection only between turns of the event loop. This one's must not miss it.
    await nextTurn();
    this.#running = undefined;
    // The next job must not start in this one's folder, which may be about to be removed.
    if (orElse(cwd, '') !== HOME) chdir(HOME);
    return memoryFrame() + framesOf(ending);
  }
}

function isLate({ startBy }: BatchHeader, index: number): boolean {
  return index > 0 && now() > startBy;
}

function pausing(task: CheckedTask): CheckedTask {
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
      return `${ending.chained?.map((job) => attachmentFrame({ job })).join('') ?? ''}${Report.Completed}${ending.result}\n`;
    case 'failed':
      return frame(Report.Failed, ending.failure);
    case 'snoozed':
      return frame(Report.Snoozed, ending.delay);
    case 'suspended': {
      const { calls, ...rest } = ending.suspension;
      return calls.map(attachmentFrame).join('') + frame(Report.Suspended, rest);
    }
  }
}
