import type { ClientBase } from 'pg';
import { now } from '../job/clock.ts';
import { JobNotFoundError, JobStateError, UsageError } from '../job/errors.ts';
import type { Job, JobStatus } from '../job/job.ts';
import type { NewJob } from '../job/new-job.ts';
import type { Moment } from '../job/time.ts';
import { addJobs } from '../store/add-jobs.ts';
import { Database } from '../store/database.ts';
import type { JobFilter } from '../store/filter.ts';
import { countJobs, getJob, listIds, listJobs } from '../store/read-jobs.ts';
import { retryJobs } from '../store/retry-jobs.ts';
import type { Target } from '../store/target.ts';
import { Adder } from './adder.ts';
import { Waiter } from './waiter.ts';

const LIMITS = { connections: 10, queryTimeout: 120_000 };
/** In characters: what one statement may carry, well inside the limits of V8 and Postgres. */
const LARGEST_BATCH = 256 * 1024 * 1024;
const RETRY_BATCH = 5000;

/** What a `Queue` does once its arguments are checked. */
export class Client {
  readonly database: Database;
  readonly #adder: Adder;
  readonly #waiter: Waiter;

  constructor(target: Target) {
    this.database = new Database(target, LIMITS);
    this.#adder = new Adder(this.database);
    this.#waiter = new Waiter(this.database);
  }

  add(job: NewJob): Promise<string> {
    return this.#adder.add(job);
  }

  async addMany(jobs: NewJob[], client?: Pick<ClientBase, 'query'>): Promise<string[]> {
    if (jobs.reduce((size, { payload }) => size + payload.length, 0) > LARGEST_BATCH) {
      throw new UsageError('The payloads of one addMany are limited to 256 MB. Make several calls in one transaction');
    }
    return addJobs(client ? await this.database.within(client) : this.database, jobs);
  }

  get(id: string): Promise<Job | null> {
    return getJob(this.database, id);
  }

  async require(id: string): Promise<Job> {
    const job = await this.get(id);
    if (!job) throw new JobNotFoundError(`There is no job ${id}. It never existed, or it has expired`);
    return job;
  }

  list(filter: JobFilter, limit = 50): Promise<Job[]> {
    return listJobs(this.database, filter, limit);
  }

  stats(filter: JobFilter): Promise<Record<JobStatus, number>> {
    return countJobs(this.database, filter);
  }

  /** The job once it has finished. */
  async finished(id: string, timeout: number | null): Promise<Job> {
    const deadline = now() + (timeout ?? Infinity);
    for (;;) {
      await this.#waiter.wait(id, deadline);
      const job = await this.require(id);
      // Otherwise a manual retry has just reopened it.
      if (job.finishedAt) return job;
    }
  }

  async result(id: string, timeout: number | null): Promise<unknown> {
    const { status, result, error } = await this.finished(id, timeout);
    if (status === 'completed') return result;
    throw error?.toError() ?? new JobStateError(`Job ${id} is ${status}`);
  }

  async retry(id: string, at: Moment, force: boolean): Promise<Job> {
    const retried = await retryJobs(this.database, [id], at, force);
    const job = await this.require(id);
    if (retried.length > 0) return job;
    const advice =
      job.status === 'completed' ? 'Use force to run it again' : 'Only a finished or retrying job can be retried';
    throw new JobStateError(`Job ${id} is ${job.status}. ${advice}`);
  }

  /** Goes from newest to oldest, so a job that fails again meanwhile is not retried twice. */
  async retryAll(filter: JobFilter, at: Moment, force: boolean): Promise<number> {
    if (filter.status === 'completed' && !force) throw new JobStateError('Use force to run completed jobs again');
    if (['pending', 'running', 'waiting'].includes(filter.status ?? '')) {
      throw new JobStateError(`A ${filter.status} job cannot be retried. Only a finished or retrying one can`);
    }
    let count = 0;
    for (let { before } = filter; ; ) {
      const ids = await listIds(this.database, { ...filter, before }, RETRY_BATCH);
      if (ids.length === 0) return count;
      count += (await retryJobs(this.database, ids, at, force)).length;
      before = ids.at(-1);
    }
  }

  async close(): Promise<void> {
    await this.#adder.flushed();
    this.#waiter.close();
    await this.database.close();
  }
}
