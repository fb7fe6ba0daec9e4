import { AsyncLocalStorage } from 'node:async_hooks';
import timers from 'node:timers';
import { type AttemptEnding, failureFrom, runAttempt } from '../job/attempt.ts';
import { now } from '../job/clock.ts';
import { Context } from '../job/context.ts';
import type { Host, JobOrder } from '../job/host.ts';
import type { Origin } from '../job/logger.ts';
import type { KeptRuns } from '../job/resume.ts';
import type { CheckedTask } from '../job/task.ts';
import { loadedTask, loadTask } from './load.ts';
import { attachmentFrame, type BatchHeader, frame, Report, type Stray } from './protocol.ts';
import { report } from './report.ts';

// Taken now, before a task can replace it with a fake.
const { setImmediate } = timers;

const STARTED = frame(Report.Started);

/** Runs the batches that this child is given, one job at a time. */
export class BatchRunner {
  /** Follows an attempt into its timers and callbacks, so that what they do later is still put down to it. */
  readonly #author = new AsyncLocalStorage<Context>();
  readonly #host: Host;
  readonly #keptRuns: KeptRuns = new Map();
  #running: { task: CheckedTask; context: Context } | undefined;
  #halted = false;

  constructor(host: Host) {
    this.#host = host;
  }

  async run(header: BatchHeader, jobs: JobOrder[]): Promise<void> {
    const task = loadedTask(header) ?? (await loadTask(header));
    if (!task) return;
    // A job's outcome and the next one's start share a write.
    let unsent = '';
    const began = now();
    for (const job of jobs) {
      const isLate = () => job !== jobs[0] && now() > header.startBy;
      if (this.#halted || isLate()) break;
      report(unsent + STARTED);
      unsent = '';
      // Checked after the mark is written: the worker takes back only jobs that had no mark at the start-by time.
      if (isLate()) break;
      unsent = await this.#attempt(task, new Context(header.task, job, this.#host), job.payload);
    }
    report(unsent + frame(Report.Idle, Math.round((now() - began) * 1000)));
  }

  abort(reason: Error): void {
    this.#halted = true;
    if (this.#running) Context.abort(this.#running.context, reason);
  }

  /** Reports an uncaught exception or unhandled rejection. One of unknown origin is put down to the running job. */
  stray(thrown: unknown): void {
    this.#halted = true;
    const running = this.#running;
    const author = this.#author.getStore() ?? running?.context;
    // A workflow's code may have begun in an earlier resumption.
    const current =
      running !== undefined &&
      (running.task.isWorkflow ? author?.jobId === running.context.jobId : author === running.context);
    const failure = failureFrom(thrown, running?.task ?? {});
    report(frame(Report.Stray, { origin: this.origin(), current, failure } satisfies Stray));
  }

  origin(): Origin | undefined {
    const context = this.#author.getStore() ?? this.#running?.context;
    return context && { jobId: context.jobId, task: context.task };
  }

  async #attempt(task: CheckedTask, context: Context, payload: string): Promise<string> {
    this.#running = { task, context };
    const ending = await this.#author.run(context, runAttempt, task, payload, context, this.#keptRuns);
    // Node raises an unhandled rejection only between turns of the event loop. This one's must not miss it.
    await new Promise((resolve) => setImmediate(resolve));
    this.#running = undefined;
    return framesOf(ending);
  }
}

function framesOf(ending: AttemptEnding): string {
  switch (ending.kind) {
    case 'completed':
      return `${ending.chained?.map((job) => attachmentFrame({ job })).join('') ?? ''}${Report.Completed}${ending.result}\n`;
    case 'failed':
      return frame(Report.Failed, ending.failure);
    case 'suspended': {
      const { calls, ...rest } = ending.suspension;
      return calls.map(attachmentFrame).join('') + frame(Report.Suspended, rest);
    }
  }
}
