import type { NewJob } from '../job/options/new-job.ts';

/** A batch takes no more jobs once it holds this many characters. */
const MAX_BATCH_SIZE = 4 * 1024 * 1024;

interface Batch<Reply> {
  jobs: NewJob[];
  size: number;
  reply: Promise<Reply>;
}

/**
 * Batches `add` calls: those made while one statement is in flight go together in the next. A lone call is sent at
 * once.
 */
export class AddBatcher<Id> {
  readonly #store: (jobs: NewJob[]) => Promise<Id[]>;
  #open: Batch<Id[]> | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(store: (jobs: NewJob[]) => Promise<Id[]>) {
    this.#store = store;
  }

  async add(job: NewJob): Promise<Id> {
    if (!this.#open || this.#open.size >= MAX_BATCH_SIZE) this.#open = this.#nextBatch();
    const batch = this.#open;
    const index = batch.jobs.push(job) - 1;
    batch.size += job.payload.length + job.envelope.length;
    return (await batch.reply)[index] as Id;
  }

  #nextBatch(): Batch<Id[]> {
    const jobs: NewJob[] = [];
    const reply = this.#last.then(() => {
      if (this.#open?.jobs === jobs) this.#open = undefined;
      return this.#store(jobs);
    });
    this.#last = reply.catch(() => {});
    return { jobs, size: 0, reply };
  }
}
