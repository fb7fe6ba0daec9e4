import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { TaskContext, TaskLogger } from '../job/task.ts';
import { taskLogger } from './logger.ts';
import { frame, type JobOrder, Report, tmpDirName } from './protocol.ts';
import { report } from './report.ts';

/** What a task sees of its attempt. Most tasks use little of it, so the costly parts are made on first use. */
export class Context implements TaskContext {
  readonly jobId: string;
  readonly task: string;
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly final: boolean;
  readonly #job: JobOrder;
  readonly #folder: string;
  #aborter: AbortController | undefined;
  #log: TaskLogger | undefined;
  #tmpDir: string | undefined;

  constructor(task: string, job: JobOrder, folder: string) {
    this.jobId = job.id;
    this.task = task;
    this.attempt = job.attempt;
    this.maxAttempts = job.maxAttempts;
    this.final = job.attempt >= job.maxAttempts;
    this.#job = job;
    this.#folder = folder;
  }

  static abort(context: Context, reason: Error): void {
    context.#aborter ??= new AbortController();
    context.#aborter.abort(reason);
  }

  get signal(): AbortSignal {
    this.#aborter ??= new AbortController();
    return this.#aborter.signal;
  }

  get log(): TaskLogger {
    this.#log ??= taskLogger({ jobId: this.jobId, task: this.task });
    return this.#log;
  }

  get tmpDir(): string {
    if (this.#tmpDir === undefined) {
      this.#tmpDir = join(this.#folder, tmpDirName(this.#job));
      report(frame(Report.MadeTmpDir));
      mkdirSync(this.#tmpDir, { recursive: true, mode: 0o700 });
    }
    return this.#tmpDir;
  }
}
