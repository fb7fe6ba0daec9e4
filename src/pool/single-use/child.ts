import { closeSync, openSync } from 'node:fs';
import type { Failure } from '../../job/rules/decide.ts';
import type { Ending } from '../../job/rules/outcome.ts';
import { NO_TASK, type Policy } from '../../job/rules/policy.ts';
import type { JobStore } from '../../job/runtime/host.ts';
import { Child, type Description } from '../child.ts';
import { copyOutput, folderFailure } from '../sandbox/job-folders.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { ChildSetup, ClaimedJob, TaskModule } from '../types.ts';

const IDLE_CHECK_INTERVAL = 250;
/** In the kernel's ticks: the processor time that a sandbox may use while it waits for its job. */
const MAX_IDLE_CPU = 100;

/** If `problem` is set, the job did not start and the module is to blame. */
export type SingleEnding = { ending: Ending; problem?: string };

/** A child that loads one module, runs at most one job, and is gone before that job ends. */
export class SingleUseChild {
  readonly module: TaskModule;
  readonly described: Promise<Description>;
  readonly gone: Promise<string | undefined>;
  readonly #child: Child;
  #store: JobStore | undefined;
  #ending: Ending = { kind: 'unstarted' };
  #taken = false;
  #killed = false;
  #idleCheck: NodeJS.Timeout | undefined;

  /** `input` is the folder that the job has chosen. */
  constructor(module: TaskModule, setup: ChildSetup, input?: string) {
    this.module = module;
    const onEnded = (_job: ClaimedJob, ending: Ending) => {
      this.#ending = ending;
      this.#child.kill();
    };
    const sandbox = module.sandbox && { ...module.sandbox, input };
    this.#child = new Child(
      { ...setup, maxMemory: module.policy.maxMemory },
      { onEnded, storeFor: () => this.#store as JobStore },
      sandbox,
    );
    this.described = this.#child.describe(module);
    this.gone = this.#child.gone.finally(() => clearInterval(this.#idleCheck));
    if (sandbox) void this.described.then(() => this.#watchWhileIdle());
  }

  get pid(): number | undefined {
    return this.#child.process.pid;
  }

  /** Whether the child has loaded its module and is waiting for its job. */
  get ready(): boolean {
    return this.#child.idle;
  }

  /** If the job completes, the files that it has left in its output folder go to `outputTo`. */
  async run(job: ClaimedJob, store: JobStore | undefined, outputTo?: string): Promise<SingleEnding> {
    this.#store = store;
    this.#taken = true;
    // Skip the `await` for a ready child, so that its job starts synchronously.
    const description = this.ready ? undefined : await this.described;
    const { sandbox } = this.module;
    let output: number | undefined;
    clearInterval(this.#idleCheck);
    try {
      // An open descriptor keeps the output folder readable after the sandbox is gone.
      if (this.ready && outputTo) output = openSync(`/proc/${this.pid}/root${sandbox?.output?.at}`, 'r');
      if (this.ready) this.#child.run([job], Infinity);
      const exitProblem = await this.gone;
      const ending = this.#ending;
      if (ending.kind === 'completed' && outputTo && sandbox)
        await copyOutput(`/proc/self/fd/${output}/`, outputTo, sandbox.tmpSize);
      if (ending.kind !== 'unstarted' || this.#killed) return { ending };
      const problem = description && 'problem' in description ? description.problem : exitProblem;
      return { ending, problem: problem ?? 'Its process did not start the job that it was given' };
    } catch (error) {
      this.kill();
      await this.gone;
      return { ending: { kind: 'failed', failure: folderFailure(error), output: this.#ending.output } };
    } finally {
      if (output !== undefined) closeSync(output);
    }
  }

  kill(failure?: Failure, grace?: number): void {
    this.#killed = true;
    this.#child.kill(failure, grace);
  }

  /**
   * Limits the CPU and memory of a waiting sandbox. Its module's code may be running, and no job's timeout would stop
   * it.
   */
  #watchWhileIdle(): void {
    if (!this.ready || this.#taken) return;
    let allowed: number | undefined;
    this.#idleCheck = setInterval(() => {
      const used = this.#child.process.members.reduce((sum, { cpu, reapedCpu }) => sum + cpu + reapedCpu, 0);
      allowed ??= used + MAX_IDLE_CPU;
      this.#child.memory.sample();
      if (used > allowed) this.#child.kill();
    }, IDLE_CHECK_INTERVAL);
  }
}

/**
 * Builds a job that runs one of this package's own modules in a `SingleUseChild`. It is never stored in the database.
 */
export function internalJob(entry: string, payload: unknown, limits: Partial<Policy>, sandbox?: Sandbox): ClaimedJob {
  const policy = { ...NO_TASK, ...limits, fresh: true };
  const module = { name: 'internal', entry, policy, sandbox };
  return { id: '1', token: 1, task: module.name, attempt: 1, module, policy, payload: JSON.stringify(payload) };
}
