import type { NewJob } from '../job/options/new-job.ts';
import type { Session } from '../store/connection/session.ts';
import { addJobs } from '../store/queries/jobs/add-jobs.ts';

/** A batch takes no more jobs once it holds this many characters. */
const MAX_BATCH_SIZE = 4 * 1024 * 1024;

interface Batch {
  jobs: NewJob[];
  size: number;
  ids: Promise<string[]>;
}

/**
 * Batches `add` calls: those made while one statement is in flight go together in the next. A lone call is sent at
 * once.
 */
export class AddBatcher {
  readonly #session: Session;
  #open: Batch | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(session: Session) {
    this.#session = session;
  }

  async add(job: NewJob): Promise<string> {
    if (!this.#open || this.#open.size >= MAX_BATCH_SIZE) this.#open = this.#nextBatch();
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
