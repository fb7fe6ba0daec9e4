import type { NewJob } from '../job/options/new-job.ts';
import type { Session } from '../store/connection/session.ts';
import { addJobs } from '../store/queries/jobs/add-jobs.ts';

/** Characters of payload after which a batch takes no more. */
const FULL_BATCH = 4 * 1024 * 1024;

interface Batch {
  jobs: NewJob[];
  size: number;
  ids: Promise<string[]>;
}

/** Sends the `add` calls that gather while one statement is in flight as the next one. A lone call does not wait. */
export class Adder {
  readonly #session: Session;
  #open: Batch | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(session: Session) {
    this.#session = session;
  }

  async add(job: NewJob): Promise<string> {
    if (!this.#open || this.#open.size >= FULL_BATCH) this.#open = this.#nextBatch();
    const batch = this.#open;
    const index = batch.jobs.push(job) - 1;
    batch.size += job.payload.length + job.envelope.length;
    return (await batch.ids)[index] as string;
  }

  #nextBatch(): Batch {
    const jobs: NewJob[] = [];
    const ids = this.#last.then(() => {
      if (this.#open?.jobs === jobs) this.#open = undefined;
      return addJobs(this.#session, jobs);
    });
    this.#last = ids.catch(() => {});
    return { jobs, size: 0, ids };
  }
}
