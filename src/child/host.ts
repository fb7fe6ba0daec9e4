import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Host, JobStore, RunningJob } from '../job/runtime/host.ts';
import { taskLogger } from '../job/runtime/logger.ts';
import {
  type Answer,
  attachmentFrame,
  type ChildArgument,
  frame,
  type Question,
  Report,
  tmpDirName,
} from './protocol.ts';
import { report } from './report.ts';

/** Gives an attempt what it needs by way of the worker: a child never talks to the database. */
export class ChildHost implements Host {
  readonly sandbox: Host['sandbox'];
  readonly #folder: string;
  readonly #unanswered = new Map<number, (answer: Answer) => void>();
  #asked = 0;

  constructor({ folder, sandbox }: ChildArgument) {
    this.sandbox = sandbox;
    this.#folder = folder;
  }

  logger(task: string, { id }: RunningJob) {
    return taskLogger({ jobId: id, task }, (line) => report(frame(Report.Logged, line)));
  }

  makeTmpDir(job: RunningJob): string {
    const path = join(this.#folder, tmpDirName(job));
    report(frame(Report.MadeTmpDir));
    mkdirSync(path, { recursive: true, mode: 0o700 });
    return path;
  }

  store(): JobStore {
    return {
      readStep: (name) => this.#ask({ about: 'readStep', name }),
      saveStep: async (name, result, chained) => {
        for (const job of chained) report(attachmentFrame({ job }));
        await this.#ask({ about: 'saveStep', name }, result);
      },
      saveProgress: async (json) => report(`${Report.Progressed}${json}\n`),
      history: async (cursor) => (await this.#ask({ about: 'history', cursor })) as string,
    };
  }

  hear(answer: Answer): void {
    this.#unanswered.get(answer.number)?.(answer);
    this.#unanswered.delete(answer.number);
  }

  async #ask(question: Question, text = ''): Promise<string | undefined> {
    const number = ++this.#asked;
    report(`${Report.Asked}${JSON.stringify({ number, ...question })}\t${text}\n`);
    const answer = await new Promise<Answer>((resolve) => this.#unanswered.set(number, resolve));
    if (answer.error !== undefined) throw new Error(answer.error);
    return answer.text;
  }
}
