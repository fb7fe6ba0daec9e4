import { join } from 'node:path';
import { frame, Order, Report, tmpDirName } from '../child/protocol.ts';
import type { JobStore } from '../job/host.ts';
import type { Ending } from '../job/outcome.ts';
import { Attachments } from './attachments.ts';
import { removeFolder } from './folders.ts';
import type { PostMortem } from './post-mortem.ts';
import type { ChildProcess } from './process.ts';
import * as reports from './reports.ts';
import { Requests } from './requests.ts';
import type { Work } from './work.ts';

export interface AttendantParts {
  process: ChildProcess;
  postMortem: PostMortem;
  sandboxed: boolean;
  running(): Work | undefined;
  storeFor?(job: Work): JobStore;
}

/** The worker's side of `ctx`, for whichever job one child is running: its steps, progress, chained jobs and `tmpDir`. */
export class Attendant {
  madeTmpDir = false;
  readonly #parts: AttendantParts;
  readonly #attachments = new Attachments();
  readonly #requests: Requests;

  constructor(parts: AttendantParts) {
    this.#parts = parts;
    this.#requests = new Requests(parts.sandboxed);
  }

  /** Takes a frame from the running job. Gives that job's ending, if this frame is it. */
  hear(line: string): Ending | undefined {
    switch (line[0]) {
      case Report.Completed:
        return { kind: 'completed', result: reports.readResult(line), chained: this.#attachments.takeJobs() };
      case Report.Failed:
        return { kind: 'failed', failure: reports.readFailure(line) };
      case Report.Snoozed:
        return { kind: 'snoozed', delay: reports.readSnooze(line) };
      case Report.Suspended:
        return {
          kind: 'suspended',
          suspension: { ...reports.readSuspension(line), calls: this.#attachments.takeCalls() },
        };
      case Report.Progressed:
        this.#parts.postMortem.markProgress(reports.readProgress(line), () => this.#store());
        break;
      case Report.Attached:
        this.#attachments.add(reports.readAttachment(line));
        break;
      case Report.Asked:
        this.#answer(line);
        break;
      default:
        throw new Error('it sent an unknown frame');
    }
    return undefined;
  }

  tidyAfter(job: Work): void {
    if (this.madeTmpDir) void removeFolder(join(this.#parts.process.folder, tmpDirName(job)));
    this.madeTmpDir = false;
  }

  #answer(line: string): void {
    const { running, process } = this.#parts;
    const job = running();
    const store = this.#store();
    void this.#requests
      .answer(reports.readAsked(line), this.#attachments.takeJobs() ?? [], store, () => running() === job)
      .then((reply) => reply && process.send(frame(Order.Answer, reply)));
  }

  #store(): JobStore {
    const job = this.#parts.running();
    const store = job && this.#parts.storeFor?.(job);
    if (!store) throw new Error('it spoke on behalf of no job');
    return store;
  }
}
