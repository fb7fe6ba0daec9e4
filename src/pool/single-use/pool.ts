import type { Failure } from '../../job/rules/decide.ts';
import type { Ending } from '../../job/rules/outcome.ts';
import type { ChildListener } from '../child.ts';
import { turnToSpawn } from '../process/child-process.ts';
import { bytecodePath } from '../process/launch.ts';
import { ownFile } from '../process/release.ts';
import { chooseFolders, folderFailure, type JobFolders } from '../sandbox/job-folders.ts';
import type { ChildSetup, ClaimedJob, TaskModule } from '../types.ts';
import { internalJob, SingleUseChild } from './child.ts';

/** Spawning blocks the worker, so a replacement spare waits this many milliseconds to let the job start first. */
const SPARE_DELAY = 10;
const MIN_SPARE_CAPACITY = 8;

export type SingleUseListener = Pick<ChildListener, 'onEnded' | 'storeFor' | 'onUnloadable'>;

/**
 * Runs the jobs that each need their own process. It keeps spares: children started in advance, with their module
 * loaded.
 */
export class SingleUsePool {
  readonly #slots: number;
  readonly #maxSpares: number;
  readonly #setup: ChildSetup;
  readonly #listener: SingleUseListener;
  readonly #children = new Set<SingleUseChild>();
  /**
   * Oldest first. A spare that dies is not replaced until the next job, or a broken module would be restarted
   * endlessly.
   */
  readonly #spares = new Set<SingleUseChild>();
  readonly #running = new Map<ClaimedJob, SingleUseChild | undefined>();
  readonly #runs = new Set<Promise<void>>();
  #modules = new Set<TaskModule>();
  #hasBytecode = false;

  constructor(slots: number, setup: ChildSetup, listener: SingleUseListener) {
    this.#slots = slots;
    this.#maxSpares = Math.max(slots, MIN_SPARE_CAPACITY);
    this.#setup = setup;
    this.#listener = listener;
  }

  get busy(): number {
    return this.#running.size;
  }

  get jobs(): ClaimedJob[] {
    return [...this.#running.keys()];
  }

  get occupants(): { pid?: number; job: ClaimedJob }[] {
    return [...this.#running].map(([job, child]) => ({ pid: child?.pid, job }));
  }

  /** Resolves when the current spares have loaded their modules, or have failed to. */
  async warm(): Promise<void> {
    await Promise.all([...this.#spares].map(({ described }) => described));
  }

  /**
   * Sets the modules to keep spares for. A sandbox with an input folder has none, because each job's folder is mounted
   * when the sandbox starts.
   */
  keep(modules: TaskModule[]): void {
    const before = this.#modules;
    if (modules.some(({ policy }) => policy.fresh)) this.#makeBytecode();
    this.#modules = new Set(modules.filter(({ policy, sandbox }) => policy.fresh && !sandbox?.input));
    for (const spare of this.#spares) if (!this.#modules.has(spare.module)) this.#discard(spare);
    for (const module of this.#modules)
      if (!before.has(module) && this.#spares.size < this.#maxSpares) this.#add(module);
  }

  run(job: ClaimedJob): void {
    this.#running.set(job, undefined);
    const run = this.#run(job).then((ending) => {
      this.#running.delete(job);
      this.#runs.delete(run);
      this.#listener.onEnded(job, ending);
    });
    this.#runs.add(run);
  }

  interrupt(matches: (job: ClaimedJob) => boolean, failure?: Failure, grace?: number): void {
    for (const [job, child] of this.#running) if (matches(job)) child?.kill(failure, grace);
  }

  async close(): Promise<void> {
    this.keep([]);
    this.interrupt(() => true);
    await Promise.all([...this.#runs, ...[...this.#children].map(({ gone }) => gone)]);
  }

  async #run(job: ClaimedJob): Promise<Ending> {
    const { module } = job;
    let folders: JobFolders;
    try {
      folders = chooseFolders(job);
    } catch (error) {
      return { kind: 'failed', failure: folderFailure(error) };
    }
    const spares = this.#sparesOf(module);
    const child = spares.find(({ ready }) => ready) ?? spares[0] ?? this.#start(module, folders.input);
    // If the job has to wait for its child, this module needs one more spare.
    const wanted = child.ready ? 1 : 2;
    this.#spares.delete(child);
    this.#running.set(job, child);
    const run = child.run(job, this.#listener.storeFor(job), folders.output);
    setTimeout(() => void this.#addSpares(module, wanted), SPARE_DELAY).unref();
    const { ending, problem } = await run;
    if (problem) this.#listener.onUnloadable(module, problem);
    return ending;
  }

  async #addSpares(module: TaskModule, count: number): Promise<void> {
    for (let left = count; left > 0; left--) {
      await turnToSpawn();
      const own = this.#sparesOf(module).length;
      if (own >= this.#slots || !this.#modules.has(module)) return;
      if (this.#spares.size >= this.#maxSpares) {
        // A module with no spare evicts the oldest spare. Otherwise it evicts only from a module that has at least two
        // more than it has.
        const other = [...this.#spares].find((spare) => own === 0 || this.#sparesOf(spare.module).length > own + 1);
        if (!other) return;
        this.#discard(other);
      }
      this.#add(module);
    }
  }

  /** Creates the bytecode cache in the background. Children start without it until it exists. */
  #makeBytecode(): void {
    if (this.#hasBytecode) return;
    const job = internalJob(ownFile('child/bytecode-task.js'), bytecodePath(this.#setup), {
      timeout: this.#setup.loadTimeout,
    });
    this.#hasBytecode = true;
    void this.#start(job.module).run(job, undefined);
  }

  #sparesOf(module: TaskModule): SingleUseChild[] {
    return [...this.#spares].filter((spare) => spare.module === module);
  }

  #add(module: TaskModule): void {
    this.#spares.add(this.#start(module));
  }

  #discard(spare: SingleUseChild): void {
    this.#spares.delete(spare);
    spare.kill();
  }

  #start(module: TaskModule, input?: string): SingleUseChild {
    const child = new SingleUseChild(module, this.#setup, input);
    this.#children.add(child);
    void child.gone.then(() => {
      this.#children.delete(child);
      this.#spares.delete(child);
    });
    return child;
  }
}
