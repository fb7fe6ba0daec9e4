import { randomUUID } from 'node:crypto';
import type { Pool } from 'pg';
import { type Logger, pino } from 'pino';
import type { Client } from '../client/client.ts';
import { type BulkOptions, type JobId, Queue } from '../client/queue.ts';
import { importInstalled } from '../installed/package.ts';
import { boolean, type Check, checkOptions, identifier, refuse } from '../job/check.ts';
import { nextTick, tickJob } from '../job/cron.ts';
import { messageOf, UsageError } from '../job/errors.ts';
import type { Job } from '../job/job.ts';
import { type CheckedTask, checkTask, type TaskDefinition } from '../job/task.ts';
import { type Duration, moment } from '../job/time.ts';
import type { Workflow } from '../job/workflow.ts';
import type { JobFilter } from '../store/filter.ts';
import { type JobEvents, type JobListener, Listeners } from '../worker/events.ts';
import { WORKER_CHECKS, type WorkerOptions, workerSettings } from '../worker/options.ts';
import type { Executor } from './executor.ts';
import { InProcess } from './in-process.ts';
import { LaterClient } from './later.ts';
import { Processor } from './processor.ts';
import { clearJobs } from './schedule.ts';

const SHARED_OPTIONS = [
  'runners',
  'timeout',
  'maxAttempts',
  'maxMemory',
  'retryBase',
  'retryCap',
  'retryOnCrash',
  'retryOnTimeout',
  'killGrace',
  'loadTimeout',
  'sandbox',
] as const;

// biome-ignore lint/suspicious/noExplicitAny: each names its own payload
type AnyPayload = any;
type AnyTask = TaskDefinition<AnyPayload>;
type AnyWorkflow = Workflow<AnyPayload>;

export interface TestQueueOptions extends Pick<WorkerOptions, (typeof SHARED_OPTIONS)[number]> {
  /** By name: tasks, workflows or plain functions. They beat the modules in `runners`. */
  tasks?: Record<string, AnyTask | AnyTask['run'] | AnyWorkflow>;
  /** Runs the modules in `runners` in real children, which a timeout kills. Close such a queue. */
  isolate?: boolean;
}

export type TestLogLine = { level: number; msg: string; jobId?: string } & Record<string, unknown>;

const tasks: Check<Map<string, CheckedTask>> = (value, name) => {
  if (typeof value !== 'object' || value === null) refuse(name, 'an object of tasks by name', value);
  return new Map(
    Object.entries(value).map(([key, given]) => {
      try {
        return [identifier(key, 'Its name'), checkTask(given)];
      } catch (error) {
        throw new UsageError(`${name}.${key}: ${messageOf(error)}`);
      }
    }),
  );
};

const CHECKS = {
  ...Object.fromEntries(SHARED_OPTIONS.map((key) => [key, WORKER_CHECKS[key]])),
  tasks,
  isolate: boolean,
};
const MOST_TURNS = 100_000;

/** A `Queue` that needs no server, and runs its jobs when told to. It uses the same SQL and rules as production. */
export class TestQueue extends Queue<object> {
  /** What tasks have written to `ctx.log`. With `isolate`, what they have printed too. */
  readonly logs: TestLogLine[] = [];
  readonly #startExecutor: () => Promise<Executor>;
  readonly #listeners = new Listeners();
  readonly #log: Logger;
  #executor: Promise<Executor> | undefined;
  #processor: Processor | undefined;
  #pool: Pool | undefined;

  constructor(options: TestQueueOptions = {}) {
    super({ embedded: true });
    const { tasks: given = new Map(), isolate } = checkOptions(options, CHECKS);
    const { tasks: _tasks, isolate: _isolate, ...shared } = options;
    if (isolate && options.tasks)
      throw new UsageError('A child cannot be given functions. Use isolate with runners, not tasks');
    const settings = workerSettings(shared);
    const runners = options.tasks && !options.runners ? undefined : settings.runners;
    const log = pino({ level: 'trace', base: undefined }, { write: (line) => void this.logs.push(JSON.parse(line)) });
    this.#log = log;
    this.#startExecutor = async () => {
      if (!isolate) return new InProcess(given, runners, settings.defaults, log);
      const { Isolated } = await importInstalled<typeof import('./isolated.ts')>('testing/isolated.js', 'TestQueue');
      return Isolated.start(settings, log);
    };
  }

  /** As on a `Worker`. */
  on<Name extends keyof JobEvents>(name: Name, listener: JobListener<Name>): this {
    this.#listeners.add(name, listener);
    return this;
  }

  off<Name extends keyof JobEvents>(name: Name, listener: JobListener<Name>): this {
    this.#listeners.remove(name, listener);
    return this;
  }

  /** How many jobs have not finished. */
  async size(): Promise<number> {
    const { pending, running, retrying, waiting } = await this.stats();
    return pending + running + retrying + waiting;
  }

  /** Runs the next job that is due, or that only waits to be retried. Gives it as it stands after, or else null. */
  async processNext(): Promise<Job | null> {
    const turn = await this.#step(0);
    return turn ? this.get(turn.id) : null;
  }

  /** Runs jobs until none is due, skipping retry delays. Gives a snapshot for each attempt, in order. */
  processAll(): Promise<Job[]> {
    return this.#processUpTo(0);
  }

  /** Moves this queue's clock to a `Date`, or by a duration, and runs what comes due on the way. */
  async processScheduled(at: Date | Duration): Promise<Job[]> {
    const { runAt, delay = 0 } = moment(at, 'at');
    const processor = await this.call((client) => this.#ready(client));
    const began = Date.now();
    const reach = runAt ? Date.parse(runAt) - began : processor.skew + delay;
    const schedules = (await processor.executor.modules()).flatMap(({ name, policy: { cron } }) =>
      cron ? { job: tickJob(name, cron), cron, at: nextTick(cron, began + processor.skew) } : [],
    );
    const snapshots: Job[] = [];
    for (;;) {
      const [first] = schedules.sort((a, b) => a.at - b.at);
      const until = Math.min((first?.at ?? Infinity) - began, reach);
      snapshots.push(...(await this.#processUpTo(until)));
      processor.skew = Math.max(processor.skew, until);
      if (!first || first.at - began > reach) return snapshots;
      await this.call((client) => client.add(first.job));
      first.at = nextTick(first.cron, first.at);
    }
  }

  override async cancel(id: JobId): Promise<Job> {
    return this.track(super.cancel(id).finally(() => this.#processor?.noteCancellations()));
  }

  override async cancelAll(filter: JobFilter, options?: BulkOptions): Promise<number> {
    return this.track(super.cancelAll(filter, options).finally(() => this.#processor?.noteCancellations()));
  }

  /** Deletes every job and log line, resumes every queue, and sets the clock back. */
  async clear(): Promise<void> {
    await this.call(({ database }) => clearJobs(database));
    this.logs.length = 0;
    if (this.#processor) this.#processor.skew = 0;
  }

  /** It cancels an attempt that is running, since a test that has failed may never let that end. */
  override close(): Promise<void> {
    this.#processor?.executor.cancel();
    return super.close();
  }

  protected override async disconnect(client: Client): Promise<void> {
    await (await this.#executor?.catch(() => undefined))?.close();
    const { database } = client;
    await database.query(`drop schema if exists "${database.schema}" cascade`).catch(() => {});
    await super.disconnect(client);
    await this.#pool?.end();
  }

  protected override async open(): Promise<Client> {
    const schema = `test_${randomUUID().slice(0, 8)}`;
    const skew = () => this.#processor?.skew ?? 0;
    const { memoryPool } = await importInstalled<typeof import('./memory-database.ts')>(
      'testing/memory-database.js',
      'TestQueue',
    );
    this.#pool = await memoryPool();
    return new LaterClient({ kind: 'server', schema, config: this.#pool.options, borrowed: this.#pool }, skew);
  }

  async #ready({ database }: Client): Promise<Processor> {
    this.#executor ??= this.#startExecutor();
    const executor = await this.#executor;
    this.#processor ??= new Processor(database, executor, (outcome) => this.#listeners.tell(outcome, this.#log));
    return this.#processor;
  }

  #step(reach: number): ReturnType<Processor['step']> {
    return this.call(async (client) => (await this.#ready(client)).step(reach));
  }

  async #processUpTo(reach: number): Promise<Job[]> {
    const snapshots: Job[] = [];
    for (let turns = 0; turns < MOST_TURNS; turns++) {
      const turn = await this.#step(reach);
      if (!turn) return snapshots;
      // A workflow that goes back to waiting is still in the same attempt.
      if (turn.ending.kind !== 'suspended' && turn.ending.kind !== 'unstarted')
        snapshots.push((await this.get(turn.id)) as Job);
    }
    throw new UsageError('Jobs were still due after 100,000 turns. Does a task chain itself without end?');
  }
}
