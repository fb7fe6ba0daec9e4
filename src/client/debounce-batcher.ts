import type { NewJob } from '../job/options/new-job.ts';
import type { Session } from '../store/connection/session.ts';
import { addJobs, tryAddJobs } from '../store/queries/jobs/add-jobs.ts';
import { AddBatcher } from './add-batcher.ts';

interface Add {
  job: NewJob;
  isSent: boolean;
  id: Promise<string>;
}

/**
 * Batches debounced `add` calls, and stores those of one identity in the order in which they were made. An open
 * transaction that holds one identity delays no other.
 */
export class DebounceBatcher {
  readonly #session: Session;
  readonly #batcher: AddBatcher<string | undefined>;
  /** By identity, until it is stored. */
  readonly #latest = new Map<string, Add>();

  constructor(session: Session) {
    this.#session = session;
    this.#batcher = new AddBatcher(async (jobs) => (await tryAddJobs(session, jobs)) ?? []);
  }

  add(identity: string, job: NewJob): Promise<string> {
    const earlier = this.#latest.get(identity);
    if (earlier && !earlier.isSent) {
      earlier.job = job;
      return earlier.id;
    }
    const send = async () => {
      await earlier?.id.catch(() => {});
      add.isSent = true;
      try {
        return (await this.#batcher.add(add.job)) ?? ((await addJobs(this.#session, [add.job]))[0] as string);
      } finally {
        if (this.#latest.get(identity) === add) this.#latest.delete(identity);
      }
    };
    const add: Add = { job, isSent: false, id: send() };
    this.#latest.set(identity, add);
    return add.id;
  }
}
