import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Host, JobStore, RunningJob } from '../job/runtime/host.ts';
import { taskLogger } from '../job/runtime/logger.ts';
import {
  type ChildArgument,
  followUpFrame,
  frame,
  Report,
  type StoreRequest,
  type StoreResponse,
  tmpDirName,
} from './protocol.ts';
import { about, report } from './report.ts';

/** Serves an attempt's `ctx` by sending frames to the worker. A child never talks to the database. */
export class ChildHost implements Host {
  readonly sandbox: Host['sandbox'];
  readonly #folder: string;
  readonly #pending = new Map<number, (response: StoreResponse) => void>();
  #lastRequest = 0;

  constructor({ folder, sandbox }: ChildArgument) {
    this.sandbox = sandbox;
    this.#folder = folder;
  }

  logger(task: string, { id }: RunningJob) {
    return taskLogger({ jobId: id, task }, (line) => report(frame(Report.Logged, line)));
  }

  makeTmpDir(job: RunningJob): string {
    const path = join(this.#folder, tmpDirName(job));
    report(about(job.id) + frame(Report.MadeTmpDir));
    mkdirSync(path, { recursive: true, mode: 0o700 });
    return path;
  }

  store({ id }: RunningJob): JobStore {
    return {
      readStep: (name) => this.#request(id, { about: 'readStep', name }),
      saveStep: async (name, result, chained) => {
        for (const job of chained) report(about(id) + followUpFrame({ job }));
        await this.#request(id, { about: 'saveStep', name }, result);
      },
      saveProgress: async (json) => report(`${about(id)}${Report.Progressed}${json}\n`),
      history: async (cursor) => (await this.#request(id, { about: 'history', cursor })) as string,
    };
  }

  onResponse(response: StoreResponse): void {
    this.#pending.get(response.number)?.(response);
    this.#pending.delete(response.number);
  }

  async #request(jobId: string, request: StoreRequest, text = ''): Promise<string | undefined> {
    const number = ++this.#lastRequest;
    report(`${about(jobId)}${Report.Request}${JSON.stringify({ number, ...request })}\t${text}\n`);
    const response = await new Promise<StoreResponse>((resolve) => this.#pending.set(number, resolve));
    if (response.error !== undefined) throw new Error(response.error);
    return response.text;
  }
}
