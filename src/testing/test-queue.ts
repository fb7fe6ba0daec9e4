import { randomUUID } from 'node:crypto';
import type { Pool } from 'pg';
import { type Logger, pino } from 'pino';
import { Client } from '../client/client.ts';
import { type BulkOptions, type JobId, Queue } from '../client/queue.ts';
import { importInstalled } from '../installed/package.ts';
import type { Job } from '../job/api/job.ts';
import { type CheckedTask, checkTask, type TaskDefinition } from '../job/api/task.ts';
import type { Workflow } from '../job/api/workflow.ts';
import { messageOf, UsageError } from '../job/errors/classes.ts';
import { boolean, type Check, checkOptions, identifier, refuse } from '../job/options/check.ts';
import { type Duration, moment } from '../job/options/time.ts';
import type { JobFilter } from '../store/reports/filter.ts';
import { WORKER_CHECKS, type WorkerOptions, workerSettings } from '../worker/options.ts';
import { type JobEvents, type JobListener, Listeners } from '../worker/settle/listeners.ts';
import type { AttemptRunner } from './attempt-runner.ts';
import { installClock, resetClock } from './clock.ts';
import { InProcess } from './in-process.ts';
import { Processor } from './processor.ts';
import { clearJobs } from './shortcuts.ts';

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
  /** Tasks, workflows or plain functions, by name. They override the modules in `runners`. */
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
const MAX_TURNS = 100_000;

/** A `Queue` that needs no server, and runs its jobs when told to. It uses the same SQL and rules as production. */
export class TestQueue extends Queue<object> {
  /** What tasks have written to `ctx.log`. With `isolate`, what they have printed too. */
  readonly logs: TestLogLine[] = [];
  readonly #startRunner: () => Promise<AttemptRunner>;
  readonly #listeners = new Listeners();
  readonly #log: Logger;
  #runner: Promise<AttemptRunner> | undefined;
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
    this.#startRunner = async () => {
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

  /**
   * Runs the next job that is due, or else one that is waiting to be retried. Returns the job after that attempt, or
   * null if there was none.
   */
  async processNext(): Promise<Job | null> {
    const step = await this.#withProcessor((processor) => processor.step());
    return step.kind === 'ran' ? this.get(step.id) : null;
  }

  /** Runs jobs until none is due, skipping retry delays. Gives a snapshot for each attempt, in order. */
  async processAll(): Promise<Job[]> {
    const run = { snapshots: [], turns: 0 };
    await this.#runDueJobs(run);
    return run.snapshots;
  }

  /** Moves this queue's clock to a `Date`, or by a duration, and runs what comes due on the way. */
  async processScheduled(at: Date | Duration): Promise<Job[]> {
    const { runAt, delay = 0 } = moment(at, 'at');
    let time = await this.#withProcessor((processor) => processor.holdClock());
    const end = runAt ? Date.parse(runAt) * 1000 : time + Math.round(delay * 1000);
    const run = { snapshots: [], turns: 0 };
    try {
      for (let nextTick = time; ; ) {
        if (nextTick <= time) {
          nextTick = await this.#withProcessor((processor) => processor.tickSchedules());
          // Reset the guard against endless chains, since a schedule may rightly tick any number of times.
          run.turns = 0;
        }
        const idleUntil = await this.#runDueJobs(run);
        if (time >= end) return run.snapshots;
        time = Math.min(idleUntil, nextTick, end);
        await this.#withProcessor((processor) => processor.advanceClock(time));
      }
    } finally {
      await this.#withProcessor((processor) => processor.releaseClock());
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
    await this.call(async ({ database }) => {
      await clearJobs(database);
      await resetClock(database);
    });
    this.logs.length = 0;
  }

  /** Also cancels a running attempt, because a test that has failed may never let it end. */
  override close(): Promise<void> {
    this.#processor?.runner.cancel();
    return super.close();
  }

  protected override async disconnect(client: Client): Promise<void> {
    await (await this.#runner?.catch(() => undefined))?.close();
    const { database } = client;
    await database.query(`drop schema if exists "${database.schema}" cascade`).catch(() => {});
    await super.disconnect(client);
    await this.#pool?.end();
  }

  protected override async open(): Promise<Client> {
    const schema = `test_${randomUUID().slice(0, 8)}`;
    const { memoryPool } = await importInstalled<typeof import('./memory-database.ts')>(
      'testing/memory-database.js',
      'TestQueue',
    );
    this.#pool = await memoryPool();
    // The client has no query timeout, because a test's fake timers could trigger it.
    const client = new Client({ kind: 'server', schema, config: this.#pool.options, borrowed: this.#pool }, 0);
    await installClock(client.database);
    return client;
  }

  async #ready({ database }: Client): Promise<Processor> {
    this.#runner ??= this.#startRunner();
    const runner = await this.#runner;
    this.#processor ??= new Processor(database, runner, (outcome, input) =>
      this.#listeners.emit(outcome, input, this.#log),
    );
    return this.#processor;
  }

  #withProcessor<T>(work: (processor: Processor) => Promise<T>): Promise<T> {
    return this.call(async (client) => work(await this.#ready(client)));
  }

  /**
   * Runs jobs until none is due, adding their snapshots to `run`. Returns when the next job is due, in microseconds on
   * the queue's clock.
   */
  async #runDueJobs(run: { snapshots: Job[]; turns: number }): Promise<number> {
    for (; run.turns < MAX_TURNS; run.turns++) {
      const step = await this.#withProcessor((processor) => processor.step());
      if (step.kind === 'idle') return step.until;
      // A workflow that goes back to waiting is still in the same attempt.
      if (step.ending.kind !== 'suspended' && step.ending.kind !== 'unstarted')
        run.snapshots.push((await this.get(step.id)) as Job);
    }
    throw new UsageError('Jobs were still due after 100,000 turns. Does a task chain itself without end?');
  }
}
