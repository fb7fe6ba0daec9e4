import '../installed/bundled-require.ts';
import type { AttemptOutput, Job, JobStatus, QueueInfo, ScheduleInfo } from '../job/api/job.ts';
import type { IdOf, PayloadAnd, PayloadOf, ResultOf, SignalValue, TaskName, Tasks } from '../job/api/registry.ts';
import { messageOf, RunnerError, UsageError } from '../job/errors/classes.ts';
import { encodePayload, encodeSignal } from '../job/json/parse.ts';
import { boolean, callable, checkOptions, identifier, integer, jobId, refuse, text } from '../job/options/check.ts';
import { newSchedule } from '../job/options/cron.ts';
import { type EnqueueOptions, JOB_CHECKS } from '../job/options/job-options.ts';
import { encodeEnvelope, type NewJob } from '../job/options/new-job.ts';
import { type Duration, duration, moment, orNoLimit } from '../job/options/time.ts';
import { FILTER_CHECKS, type JobFilter } from '../store/reports/filter.ts';
import type { SchedulePage } from '../store/reports/list-schedules.ts';
import { CONNECTION_CHECKS, type ConnectionOptions, resolveTarget, type Target } from '../store/target/target.ts';
import type { OnProgress } from './bulk.ts';
import type { Client } from './client.ts';
import { InFlight } from './in-flight.ts';
import { callersClient, type PgClient, type SqlClient } from './sql-client.ts';
import { sendTraced } from './traced.ts';

export type JobId = string | number | bigint;

export interface AddOptions extends EnqueueOptions {
  /** A `pg` client of yours, or one from `pg-runner/adapters`. The job is stored in the transaction that it has open. */
  client?: PgClient | SqlClient;
}

/** One job for `addMany`. Its own options override those of the call. */
export type JobToAdd<Known = Tasks> = {
  [Name in TaskName<Known>]: EnqueueOptions & { task: Name } & (Record<never, never> extends PayloadOf<Name, Known>
      ? { payload?: PayloadOf<Name, Known> }
      : { payload: PayloadOf<Name, Known> });
}[TaskName<Known>];

type AnyJob = JobToAdd<object>;

/** A job as for `addMany`, and when to add it. */
export type ScheduleOptions<Known = Tasks> = JobToAdd<Known> & {
  /** Five fields, six with the seconds first, or a name such as `'@daily'`. */
  cron: string;
  /** An IANA name such as `'Europe/Berlin'`. Default `'UTC'`. */
  timeZone?: string;
  runAt?: never;
};

export type SignalOptions = Pick<AddOptions, 'client'>;

type SignalArguments<Value> = null extends Value
  ? [value?: Value, options?: SignalOptions]
  : [value: Value, options?: SignalOptions];

export interface RetryOptions {
  /** A `Date`, or a duration from now. Default: now. */
  at?: Date | Duration;
  /** Lets a completed job run again. */
  force?: boolean;
}

export interface BulkOptions {
  /** Called after each batch, with the number of jobs changed so far. */
  onProgress?: OnProgress;
}

const BULK_CHECKS = { onProgress: callable<OnProgress>('a function') };
export const DEFAULTS_CHECKS = { ttl: orNoLimit(duration), errorTtl: JOB_CHECKS.errorTtl };
export const RETRY_CHECKS = { at: moment, force: boolean };
export const SCHEDULE_PAGE_CHECKS = { task: identifier, after: text, limit: integer(1, 10_000) };
export const LIST_CHECKS = { ...FILTER_CHECKS, limit: integer(1, 100_000) };

/**
 * Adds, reads and retries jobs. It connects on first use, and an idle one does not keep the process alive.
 * A `Queue<object>` takes any name and payload, whatever `runner types` has declared.
 */
export class Queue<Known = Tasks> {
  readonly #target: Target;
  readonly #calls = new InFlight();
  #client: Promise<Client> | undefined;
  #closed: Promise<void> | undefined;

  constructor(options: ConnectionOptions = {}) {
    this.#target = resolveTarget(checkOptions(options, CONNECTION_CHECKS));
  }

  /** Resolves once the job is committed, or written in the caller's transaction. A duplicate gives the other job's id. */
  add<Name extends TaskName<Known>>(
    task: Name,
    ...rest: PayloadAnd<AddOptions, Name, Known>
  ): Promise<{ id: IdOf<ResultOf<Name, Known>> }>;
  async add(task: string, payload?: unknown, options: AddOptions = {}): Promise<{ id: string }> {
    const { client, rest } = splitClient(options);
    const [id] = await sendTraced([{ envelope: encodeEnvelope(task, rest), payload: encodePayload(payload) }], (jobs) =>
      this.call(async (own) => {
        // A unique job may wait on another transaction, so it is not batched with other `add` calls, which it would
        // hold up.
        if (client || rest.unique) return own.addMany(jobs, client);
        const job = jobs[0] as NewJob;
        return [
          await (rest.debounce ? own.addDebounced([task, rest.key, rest.debounce.key].join('\n'), job) : own.add(job)),
        ];
      }),
    );
    return { id: id as string };
  }

  /** Stores all of the jobs or none, and gives their ids in order. */
  async addMany(jobs: readonly JobToAdd<Known>[], options: AddOptions = {}): Promise<{ id: string }[]> {
    const { client, rest } = splitClient(options);
    const ids = await sendTraced(encodeJobs(jobs as readonly AnyJob[], rest), (encoded) =>
      this.call((own) => own.addMany(encoded, client)),
    );
    return ids.map((id) => ({ id }));
  }

  /** Null if there is no such job, or it has been pruned. */
  async get(id: JobId): Promise<Job | null> {
    return this.call((client) => client.get(jobId(id, 'id')));
  }

  /** What the job's attempts printed and logged, oldest first. An attempt's is stored when it ends. */
  async output(id: JobId): Promise<AttemptOutput[]> {
    return this.call((client) => client.output(jobId(id, 'id')));
  }

  /** Newest first, 50 by default. Pass the last one's id as `before` for the next page. */
  async list(options: JobFilter & { limit?: number } = {}): Promise<Job[]> {
    const { limit, ...filter } = checkOptions(options, LIST_CHECKS);
    return this.call((client) => client.list(filter, limit));
  }

  /** Waits for the job to finish, through any retries. Gives its result, or throws its rebuilt error. */
  async result<Result = unknown>(
    id: IdOf<Result> | number | bigint,
    options: { timeout?: Duration | null } = {},
  ): Promise<Result> {
    const { timeout = null } = checkOptions(options, { timeout: orNoLimit(duration) });
    return (await this.call((client) => client.result(jobId(id, 'id'), timeout))) as Result;
  }

  /** Requeues a dead letter with its attempts reset and its history kept, or moves a pending or retrying job. */
  async retry(id: JobId, options: RetryOptions = {}): Promise<Job> {
    const { at = {}, force = false } = checkOptions(options, RETRY_CHECKS);
    return this.call((client) => client.retry(jobId(id, 'id'), at, force));
  }

  /** Retries every job that matches, in batches. The status is `dead` unless given. Gives how many. */
  async retryAll(filter: JobFilter, options: RetryOptions & BulkOptions = {}): Promise<number> {
    const { at = {}, force = false, onProgress } = checkOptions(options, { ...RETRY_CHECKS, ...BULK_CHECKS });
    return this.call((client) => client.retryAll(checkOptions(filter, FILTER_CHECKS), at, force, onProgress));
  }

  /** Deletes one finished job, or in batches all that match. The status is `dead` unless given. Gives how many. */
  async purge(which: JobId | JobFilter, options: BulkOptions = {}): Promise<number> {
    const { onProgress } = checkOptions(options, BULK_CHECKS);
    const checked = typeof which === 'object' ? strictFilter(which) : jobId(which, 'id');
    return this.call((client) => client.purge(checked, onProgress));
  }

  /** Cancels a job, and a workflow's unfinished steps. One that is running stays so until its processes are gone. */
  async cancel(id: JobId): Promise<Job> {
    return this.call((client) => client.cancel(jobId(id, 'id')));
  }

  /** Cancels every job that matches, in batches. The status is `pending` unless given. Gives how many. */
  async cancelAll(filter: JobFilter, options: BulkOptions = {}): Promise<number> {
    const { onProgress } = checkOptions(options, BULK_CHECKS);
    return this.call((client) => client.cancelAll(strictFilter(filter), onProgress));
  }

  /** Answers the workflow's `wf.waitFor(name)`. If it is not waiting for that now, the signal is kept until it does. */
  signal<Name extends string>(id: JobId, name: Name, ...rest: SignalArguments<SignalValue<Name, Known>>): Promise<void>;
  async signal(id: JobId, name: string, value: unknown = null, options: SignalOptions = {}): Promise<void> {
    const { client } = checkOptions(options, { client: callersClient });
    const signal = { id: jobId(id, 'id'), name: identifier(name, "The signal's name"), value: encodeSignal(value) };
    await this.call((own) => own.signal(signal, client));
  }

  /** Adds or replaces a schedule. It lasts until `unschedule`, and any worker ticks it. */
  async schedule(name: string, schedule: ScheduleOptions<Known>): Promise<void> {
    const checked = newSchedule(name, schedule);
    await this.call((client) => client.schedule(checked));
  }

  /** Returns whether there was such a schedule. The jobs that it has added stay. */
  async unschedule(name: string): Promise<boolean> {
    return this.call((client) => client.unschedule(identifier(name, "The schedule's name")));
  }

  /** Those made by `schedule`, and the modules' own. By name, 100 by default. */
  async schedules(page: SchedulePage = {}): Promise<ScheduleInfo[]> {
    return this.call((client) => client.schedules(checkOptions(page, SCHEDULE_PAGE_CHECKS)));
  }

  /** Keeps every worker from starting the jobs of a queue. Those that are running go on. */
  async pause(queue = 'default'): Promise<void> {
    await this.call((client) => client.setPaused(identifier(queue, 'queue'), true));
  }

  async resume(queue = 'default'): Promise<void> {
    await this.call((client) => client.setPaused(identifier(queue, 'queue'), false));
  }

  /** The queues that are paused or have unfinished jobs. */
  async queues(): Promise<QueueInfo[]> {
    return this.call((client) => client.queues());
  }

  /** Sets the given parts of the retention that new jobs inherit, and returns the whole of it. */
  async defaults(
    changes: Pick<EnqueueOptions, 'ttl' | 'errorTtl'> = {},
  ): Promise<{ ttl: string | null; errorTtl: string | null }> {
    return this.call((client) => client.defaults(checkOptions(changes, DEFAULTS_CHECKS)));
  }

  /** A count for each status. */
  async stats(filter: Pick<JobFilter, 'task' | 'queue' | 'key' | 'search'> = {}): Promise<Record<JobStatus, number>> {
    const { task, queue, key, search } = FILTER_CHECKS;
    return this.call((client) => client.stats(checkOptions(filter, { task, queue, key, search })));
  }

  /**
   * Finishes every call in flight, then disconnects. A `result` whose job has not finished rejects, and so does any
   * later call. A pool that you gave is left open.
   */
  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  /** Every public method goes through here before its first `await`, so that a `close()` which follows waits for it. */
  protected call<T>(work: (client: Client) => Promise<T>): Promise<T> {
    if (this.#closed) return Promise.reject(new UsageError('This queue has been closed'));
    this.#client ??= this.open();
    return this.track(this.#client.then(work));
  }

  /** Makes `close()` wait for this promise. */
  protected track<T>(call: Promise<T>): Promise<T> {
    return this.#calls.track(call);
  }

  /** Runs once no call is in flight. */
  protected disconnect(client: Client): Promise<void> {
    return client.close();
  }

  protected async open(): Promise<Client> {
    // Imported lazily: every task module imports this package, and a child must not load pg.
    return new (await import('./client.ts')).Client(this.#target);
  }

  async #close(): Promise<void> {
    // If the client failed to open, the calls that needed it have already rejected.
    const client = await this.#client?.catch(() => undefined);
    if (!client) return;
    client.stopWaiting();
    await this.#calls.settled();
    await this.disconnect(client);
  }
}

/** Rejects a filter field that is `undefined`. Ignoring it would cancel or purge more jobs than the caller meant. */
function strictFilter(filter: JobFilter): JobFilter {
  const checked = checkOptions(filter, FILTER_CHECKS);
  for (const [key, value] of Object.entries(filter))
    if (value === undefined) refuse(key, 'given a value or left out', value);
  return checked;
}

function splitClient(options: AddOptions): { client: AddOptions['client']; rest: EnqueueOptions } {
  if (typeof options !== 'object' || options === null) refuse('options', 'an object', options);
  const { client, ...rest } = options;
  return { client: client === undefined ? undefined : callersClient(client, 'client'), rest };
}

function encodeJobs(jobs: readonly AnyJob[], shared: EnqueueOptions): NewJob[] {
  if (!Array.isArray(jobs)) refuse('jobs', 'an array of { task, payload }', jobs);
  const envelopes = new Map<string, string>();
  const envelopeOf = ({ task, payload: _payload, ...own }: AnyJob) => encodeEnvelope(task, { ...shared, ...own });
  return Array.from(jobs, (job: AnyJob, index) => {
    try {
      if (typeof job !== 'object' || job === null) refuse('a job', 'an object { task, payload }', job);
      const payload = encodePayload(job.payload);
      for (const key in job) if (key !== 'task' && key !== 'payload') return { envelope: envelopeOf(job), payload };
      if (!envelopes.has(job.task)) envelopes.set(job.task, envelopeOf(job));
      return { envelope: envelopes.get(job.task) as string, payload };
    } catch (error) {
      if (error instanceof RunnerError) error.message = `jobs[${index}]: ${messageOf(error)}`;
      throw error;
    }
  });
}
