import type { Logger } from 'pino';
import { discoverTasks, type TaskFile } from '../catalog/discover.ts';
import { defaultOf, taskFromExport } from '../child/import.ts';
import { importInstalled } from '../installed/package.ts';
import type { CheckedTask } from '../job/api/task.ts';
import { DiscoveryError, messageOf } from '../job/errors/classes.ts';
import { TaskException } from '../job/errors/exception.ts';
import { isUntrusted } from '../job/options/grants.ts';
import type { Failure } from '../job/rules/decide.ts';
import type { Ending } from '../job/rules/outcome.ts';
import { type PolicyDefaults, settingsOf, taskPolicy } from '../job/rules/policy.ts';
import { Context } from '../job/runtime/context.ts';
import type { JobStore } from '../job/runtime/host.ts';
import { taskLogger } from '../job/runtime/logger.ts';
import { runAttempt } from '../job/runtime/run-attempt.ts';
import { ProgressWriter } from '../pool/attempt/progress-writer.ts';
import { CANCELLED, timeoutFailure } from '../pool/failures.ts';
import { ChildLog } from '../pool/output/child-log.ts';
import { removeFolder } from '../pool/process/remove-folder.ts';
import { makeScratch } from '../pool/process/scratch.ts';
import type { ClaimedJob, TaskModule } from '../pool/types.ts';
import { Alarm, now } from '../util/clock.ts';
import type { AttemptRunner } from './attempt-runner.ts';
import { importTask } from './import-task.ts';

/** The codes with which a loader says that it cannot handle a kind of file, or an import in it. */
const UNLOADABLE = /^(ERR_(UNKNOWN_FILE|UNSUPPORTED|MODULE_NOT|IMPORT_ATTR|REQUIRE_ESM)|MODULE_NOT_FOUND)/;

/**
 * Runs tasks in the test's own process, so that module state and mocks work. It can abandon an attempt, but not kill
 * it.
 */
export class InProcess implements AttemptRunner {
  readonly #tasks: Map<string, CheckedTask>;
  readonly #runners: string | undefined;
  readonly #defaults: PolicyDefaults;
  readonly #output: ChildLog;
  #files: Promise<TaskFile[]> | undefined;
  #abandon: ((failure: Failure) => void) | undefined;

  constructor(tasks: Map<string, CheckedTask>, runners: string | undefined, defaults: PolicyDefaults, log: Logger) {
    this.#tasks = tasks;
    this.#runners = runners;
    this.#defaults = defaults;
    this.#output = new ChildLog(log);
  }

  async find(name: string): Promise<TaskModule | undefined> {
    const task = this.#tasks.get(name) ?? (await this.#load(name));
    if (!task) return undefined;
    this.#tasks.set(name, task);
    return { name, entry: name, policy: taskPolicy(this.#defaults, settingsOf(task)) };
  }

  async modules(): Promise<TaskModule[]> {
    const names = new Set([...this.#tasks.keys(), ...(await this.#listFiles()).map(({ name }) => name)]);
    return (await Promise.all([...names].map((name) => this.find(name).catch(() => undefined)))).flatMap(
      (found) => found ?? [],
    );
  }

  cancel(): void {
    this.#abandon?.(CANCELLED);
  }

  async run(job: ClaimedJob, store: JobStore): Promise<Ending> {
    const { name } = job.module;
    const timeout = job.policy.timeout ?? Infinity;
    const folders: string[] = [];
    const progress = new ProgressWriter(store);
    const context = new Context(
      name,
      { ...job, key: job.policy.key, maxAttempts: job.policy.maxAttempts },
      {
        store: () => ({ ...store, saveProgress: async (json) => progress.set(json) }),
        logger: (task, { id }) => taskLogger({ jobId: id, task }, (line) => this.#output.log(line)),
        makeTmpDir: () => folders[folders.push(makeScratch()) - 1] as string,
      },
    );
    const deadline = now() + timeout;
    let alarm: Alarm | undefined;
    const ending = await Promise.race([
      new Promise<Failure>((resolve) => {
        this.#abandon = resolve;
        alarm = Alarm.at(deadline, () => resolve(timeoutFailure(timeout)));
      }),
      // An empty replay cache makes every resumption replay from the top, which exposes non-deterministic workflows.
      runAttempt(this.#tasks.get(name) as CheckedTask, job.payload, context, new Map()),
    ]);
    alarm?.stop();
    // Code that blocked the thread past its deadline counts as timed out, since a real worker would have killed it.
    const inTime = now() < deadline;
    await Promise.all(folders.map(removeFolder));
    if ('kind' in ending && inTime) return { ...ending, progress: progress.close() };
    const failure = 'kind' in ending ? timeoutFailure(timeout) : ending;
    Context.close(context);
    Context.abort(context, new TaskException(failure.error).toError());
    return { kind: 'failed', failure, progress: progress.close() };
  }

  async close(): Promise<void> {}

  #listFiles(): Promise<TaskFile[]> {
    this.#files ??= this.#runners === undefined ? Promise.resolve([]) : discoverTasks(this.#runners);
    return this.#files;
  }

  async #load(name: string): Promise<CheckedTask | undefined> {
    const file = (await this.#listFiles()).find((found) => found.name === name)?.file;
    if (!file) return undefined;
    try {
      if (isUntrusted(name)) throw new Error('A module under untrusted/ only runs in a sandbox. Use isolate: true');
      return taskFromExport(await this.#import(file));
    } catch (error) {
      throw new DiscoveryError(`${file} does not load. ${messageOf(error)}`, { cause: error });
    }
  }

  /**
   * Imports with the test's own loader if it can handle the file, since only then do the test and the task share
   * modules.
   */
  async #import(file: string): Promise<unknown> {
    try {
      return defaultOf((await importTask(file)).default);
    } catch (error) {
      // Compared by name, because under Jest the error's class may come from another realm.
      const { name, code = '', message = '' } = error as NodeJS.ErrnoException;
      // Node's own type stripping gives an ES module no `__dirname` or `require`, where a worker does.
      const isUnloadable = name === 'SyntaxError' || UNLOADABLE.test(code) || message.includes('in ES module scope');
      if (!isUnloadable) throw error;
      const compiling = await importInstalled<typeof import('../child/import.ts')>('child/import.js', 'TestQueue');
      return compiling.compileAndImportDefault(file);
    }
  }
}
