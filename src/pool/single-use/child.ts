import { messageOf } from '../../job/errors/classes.ts';
import type { HostRule } from '../../job/options/hosts.ts';
import type { Failure } from '../../job/rules/decide.ts';
import type { Ending } from '../../job/rules/outcome.ts';
import { NO_TASK, type Policy } from '../../job/rules/policy.ts';
import type { JobStore } from '../../job/runtime/host.ts';
import { Child, type Description } from '../child.ts';
import { OutputTail } from '../output/output-tail.ts';
import { copyOutput, folderFailure } from '../sandbox/job-folders.ts';
import { fingerprintOf, type Terms } from '../sandbox/job-grant.ts';
import type { NetworkProxy, ProxiedSandbox } from '../sandbox/network/proxy.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { Secrets } from '../sandbox/secrets.ts';
import { SandboxSupervisor } from '../sandbox/supervisor.ts';
import type { ChildSetup, ClaimedJob, TaskModule } from '../types.ts';

const UNSTARTED: Ending = { kind: 'unstarted' };
const PROXY_LOST = folderFailure(new Error('The task was killed, because the proxy for its network has stopped'));

/** If `problem` is set, the job did not start, because its child could not start or load the module. */
export type SingleEnding = { ending: Ending; problem?: string };

export interface SingleUseOptions {
  /** By default, the module's own. */
  terms?: Terms;
  /** A sandbox with an allowed network needs it. */
  proxy?: NetworkProxy;
}

interface Run {
  store: JobStore | undefined;
  ending: Ending;
  /** Called when the child is idle again, or gone. */
  onOver?: () => void;
}

/**
 * A child that loads one module, runs at most one job, and is gone before that job ends. A reused sandbox is frozen and
 * emptied by then instead, and is `ready` again. Whoever holds it must give it only jobs of the same key.
 */
export class SingleUseChild {
  readonly module: TaskModule;
  readonly fingerprint: string;
  readonly described: Promise<Description>;
  readonly gone: Promise<string | undefined>;
  readonly #child: Child;
  readonly #killGrace: number;
  readonly #secrets: Secrets;
  readonly #log: ChildSetup['log'];
  readonly #supervisor: SandboxSupervisor | undefined;
  #network: ProxiedSandbox | undefined;
  /** Set from when the child is given a job until that has ended. */
  #run: Run | undefined;
  #state: 'loading' | 'loaded' | 'gone' = 'loading';
  #killed = false;
  #hasRunJob = false;

  constructor(module: TaskModule, setup: ChildSetup, options: SingleUseOptions = {}) {
    const { terms = { maxMemory: module.policy.maxMemory }, proxy } = options;
    const { maxMemory, input, ...granted } = terms;
    const sandbox = module.sandbox && { ...module.sandbox, ...granted, input };
    this.module = module;
    this.fingerprint = fingerprintOf(terms);
    this.#killGrace = setup.killGrace;
    this.#secrets = new Secrets(sandbox?.env ?? {});
    this.#log = this.#secrets.guard(setup.log);
    this.#child = new Child(
      { ...setup, log: this.#log, maxMemory, isReused: sandbox?.reuse },
      {
        onEnded: (_job, ending) => Object.assign(this.#run ?? {}, { ending }),
        onIdle: () => this.#run?.onOver?.(),
        // A sandbox gets no time to exit by itself, in which no job's limits would hold.
        onUnavailable: (child) => sandbox && !child.isBeingKilled && child.process.kill(),
        storeFor: () => this.#run?.store as JobStore,
      },
      sandbox,
    );
    this.#supervisor = sandbox && new SandboxSupervisor(this.#child, sandbox);
    this.gone = this.#child.gone.then((problem) => {
      this.#state = 'gone';
      this.#network?.close();
      if (this.#run) this.#run.onOver?.();
      else this.#supervisor?.close();
      return this.#secrets.redact(problem);
    });
    this.described = this.#load(sandbox, proxy);
  }

  get pid(): number | undefined {
    return this.#child.process.pid;
  }

  /** Whether the child has loaded its module and is waiting for a job. */
  get ready(): boolean {
    return this.#state === 'loaded' && this.#child.idle;
  }

  /** If the job completes, the files that it has left in its output folder go to `outputTo`. */
  async run(job: ClaimedJob, store: JobStore | undefined, outputTo?: string): Promise<SingleEnding> {
    const run: Run = { store, ending: UNSTARTED };
    this.#run = run;
    try {
      // Skip the `await` for a ready child, so that its job starts synchronously.
      const description = this.ready ? undefined : await this.described;
      if (this.ready)
        await new Promise<void>((resolve) => {
          this.#supervisor?.wake((job.policy.timeout ?? Infinity) + this.#killGrace);
          run.onOver = resolve;
          this.#child.run([job], Infinity);
        });
      if (run.ending.kind !== 'unstarted')
        return { ending: this.#present(job, await this.#finish(job, run.ending, outputTo)) };
      const exitProblem = await this.#end();
      // A sandbox that has run jobs before has loaded its module, so that is not to blame.
      if (this.#killed || this.#hasRunJob) return { ending: UNSTARTED };
      const problem = description && 'problem' in description ? description.problem : exitProblem;
      return { ending: UNSTARTED, problem: problem ?? 'Its process did not start the job that it was given' };
    } catch (error) {
      await this.#end();
      return { ending: this.#present(job, failed(run.ending, folderFailure(error))) };
    } finally {
      this.#run = undefined;
      this.#hasRunJob = true;
      if (this.#state === 'gone') this.#supervisor?.close();
    }
  }

  kill(failure?: Failure, grace?: number): void {
    this.#killed = true;
    this.#child.kill(failure, grace);
  }

  /** Lets a trusted child with no job run its `teardown` and exit. Any other is killed. */
  close(): void {
    this.#killed = true;
    this.#child.close();
  }

  async #load(sandbox: Sandbox | undefined, proxy: NetworkProxy | undefined): Promise<Description> {
    if (sandbox && Array.isArray(sandbox.network)) {
      const problem = await this.#connect(sandbox.network, proxy as NetworkProxy);
      if (problem) return { problem };
    }
    const description = await this.#child.describe(this.module);
    if ('problem' in description) return this.#secrets.redact(description);
    if (this.#state === 'loading') this.#state = 'loaded';
    if (!this.#run && this.ready) this.#supervisor?.markSpare();
    return description;
  }

  /** Has the proxy serve the sandbox. Resolves to the reason if that fails. */
  async #connect(rules: HostRule[], proxy: NetworkProxy): Promise<string | undefined> {
    proxy.start();
    const listener = await Promise.race([this.#child.process.listener ?? this.gone, this.gone]);
    if (typeof listener !== 'object') return listener ?? 'Its process was ended while it started';
    try {
      this.#network = await proxy.serve(listener, rules, () => this.#child.kill(PROXY_LOST));
      if (this.#child.isFree) return undefined;
      this.#network.close();
      return (await this.#end()) ?? 'Its process was ended while it started';
    } catch (error) {
      await this.#end();
      return `The proxy for its network could not be started. ${messageOf(error)}`;
    }
  }

  /** Ends the child or puts it to rest, and takes the job's output folder. */
  async #finish(job: ClaimedJob, ending: Ending, outputTo: string | undefined): Promise<Ending> {
    const supervisor = this.#supervisor;
    // A sandbox whose priority was lowered would slow the key's later jobs.
    const mayStay =
      this.module.sandbox?.reuse && job.policy.key && this.ready && this.#child.usage.share.loweredBy === 0;
    if (!mayStay || !(await supervisor?.freeze())) await this.#end();
    if (!supervisor) return ending;
    const { folders } = supervisor;
    const { output, tmpSize } = this.module.sandbox as Sandbox;
    const overrun = supervisor.checkFiles();
    if (ending.kind === 'completed' && !overrun && output && outputTo)
      await copyOutput(folders.pathOf(output.at), outputTo, tmpSize);
    if (this.ready && !overrun && !folders.areEmpty) await folders.empty();
    if (!folders.areEmpty) await this.#end();
    const isOwnEnding = ending.kind === 'completed' || (ending.kind === 'failed' && ending.failure.cause === 'error');
    return overrun && isOwnEnding ? failed(ending, overrun) : ending;
  }

  /** Adds what the proxy has refused to the job's output, and hides the secrets. */
  #present(job: ClaimedJob, ending: Ending): Ending {
    const refusals = this.#network?.takeRefusals() ?? [];
    if (refusals.length > 0) {
      const tail = new OutputTail();
      tail.add(ending.output?.replace(/[^\n]$/, '$&\n') ?? '');
      for (const refusal of refusals) {
        tail.add(`[network] ${refusal}\n`);
        this.#log.warn({ jobId: job.id, task: job.task }, '%s', refusal);
      }
      ending.output = tail.take();
    }
    ending.output = this.#secrets.redact(ending.output);
    if (ending.kind === 'failed')
      ending.failure = { ...ending.failure, error: this.#secrets.redactError(ending.failure.error) };
    return ending;
  }

  #end(): Promise<string | undefined> {
    if (this.#state !== 'gone') this.#child.kill();
    return this.gone;
  }
}

function failed({ output, progress, duration, cpuTime, peakMemory }: Ending, failure: Failure): Ending {
  return { kind: 'failed', failure, output, progress, duration, cpuTime, peakMemory };
}

/**
 * Builds a job that runs one of this package's own modules in a `SingleUseChild`. It is never stored in the database.
 */
export function internalJob(entry: string, payload: unknown, limits: Partial<Policy>, sandbox?: Sandbox): ClaimedJob {
  const policy = { ...NO_TASK, ...limits, fresh: true };
  const module = { name: 'internal', entry, policy, sandbox };
  return { id: '1', token: 1, task: module.name, attempt: 1, module, policy, payload: JSON.stringify(payload) };
}
