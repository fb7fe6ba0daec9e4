import { Report, type UncaughtError } from '../child/protocol.ts';
import type { ErrorRecord } from '../job/errors/capture.ts';
import type { Failure } from '../job/rules/decide.ts';
import type { Ending } from '../job/rules/outcome.ts';
import type { TaskSettings } from '../job/rules/policy.ts';
import type { JobStore } from '../job/runtime/host.ts';
import { Alarm, nextTurn, now } from '../util/clock.ts';
import { Attempt, type AttemptHost } from './attempt/attempt.ts';
import { KillGrace } from './attempt/kill-grace.ts';
import { Batch } from './batch.ts';
import * as failures from './failures.ts';
import { MemoryMonitor } from './memory/monitor.ts';
import { OutputRouter } from './output/router.ts';
import { ChildProcess, type Exit } from './process/child-process.ts';
import * as reports from './read-frames.ts';
import type { Sandbox } from './sandbox/sandbox.ts';
import type { ChildSetup, ClaimedJob, TaskModule } from './types.ts';

export interface ChildListener {
  /** The child can take a batch, until it is given one or `onUnavailable` is called. */
  onIdle(child: Child): void;
  onUnavailable(child: Child): void;
  /** Called exactly once for each job given. */
  onEnded(job: ClaimedJob, ending: Ending): void;
  storeFor(job: ClaimedJob): JobStore;
  /** The mean time that the jobs of a batch took. */
  onTimed(module: TaskModule, milliseconds: number): void;
  /**
   * A task wrote directly to stdout or stderr's file descriptor. Such output cannot be attributed to one job of a
   * batch.
   */
  onRawOutput(module: TaskModule): void;
  onUnloadable(module: TaskModule, problem: string): void;
}

export type Description = { settings: TaskSettings } | { problem: string };

type State =
  | { kind: 'starting'; readyBy: number }
  | { kind: 'idle' }
  | { kind: 'busy'; batch: Batch }
  /** `failure` is why the child is being killed. It also ends a job whose start mark is read after the kill. */
  | { kind: 'dying'; batch?: Batch; failure?: Failure; grace?: KillGrace };

const UNSTARTED: Ending = { kind: 'unstarted' };

/**
 * One child as the worker sees it. It sends the child batches, creates an `Attempt` for each job that starts, and
 * routes frames to it. It kills a child that times out or exceeds its memory limit, and decides which job or module is
 * to blame.
 */
export class Child {
  /**
   * Resolves once the process is gone and its jobs have ended. The value describes an unexpected exit, unless a job or
   * module was already blamed for it.
   */
  readonly gone: Promise<string | undefined>;
  readonly process: ChildProcess;
  readonly memory: MemoryMonitor;
  readonly #setup: ChildSetup;
  readonly #listener: Partial<ChildListener>;
  readonly #host: AttemptHost;
  readonly #output: OutputRouter;
  readonly #alarm = new Alarm((asOf) => this.#onAlarm(asOf));
  /** The started attempts whose ending the listener has not received yet, by job id and oldest first. */
  readonly #attempts = new Map<string, Attempt>();

  #state: State;
  /**
   * The most recently started attempt. A child runs one job at a time, so frames that name no job belong to this one.
   */
  #latest: Attempt | undefined;
  #onDescription: ((description: Description) => void) | undefined;
  #previousJobId: string | undefined;
  #isRetired = false;
  /** The first uncaught error that came from a finished job, or from another task's module. */
  #uncaughtError: ErrorRecord | undefined;

  constructor(setup: ChildSetup, listener: Partial<ChildListener>, sandbox?: Sandbox) {
    const isSandboxed = sandbox !== undefined;
    this.#setup = setup;
    this.#listener = listener;
    this.#state = { kind: 'starting', readyBy: now() + setup.loadTimeout };
    this.process = new ChildProcess(setup, sandbox, {
      onFrame: (line) => this.#onFrame(line),
      onRawOutput: (stream, text) => {
        if (this.#batch) listener.onRawOutput?.(this.#batch.module);
        this.#output.takeRaw(stream, text);
      },
    });
    this.memory = new MemoryMonitor(this.process, (maxMemory) => this.#onOverMemory(maxMemory));
    this.#host = {
      process: this.process,
      isSandboxed,
      peakMemory: () => this.memory.peak,
      storeFor: listener.storeFor,
    };
    this.#output = new OutputRouter(setup.log, isSandboxed, this.#attempts, () => this.#latest);
    this.gone = this.process.gone.then((exit) => this.#onGone(exit));
    this.#setAlarm();
  }

  get idle(): boolean {
    return this.#state.kind === 'idle';
  }

  /** Whether the child is idle, or will be once it has started. */
  get isFree(): boolean {
    return this.idle || this.#state.kind === 'starting';
  }

  /** The jobs that the child was given and that have not ended. */
  get jobs(): ClaimedJob[] {
    return [...Array.from(this.#attempts.values(), ({ job }) => job), ...(this.#batch?.unstarted ?? [])];
  }

  /** Loads a module, and gives its options. The child need not be ready yet. */
  describe(module: TaskModule): Promise<Description> {
    this.#send(new Batch(module, [], Infinity));
    return new Promise((resolve) => {
      this.#onDescription = resolve;
    });
  }

  run(jobs: ClaimedJob[], startBy: number): void {
    const { module } = jobs[0] as ClaimedJob;
    const batch = new Batch(module, jobs, startBy);
    if (this.#previousJobId && module.policy.maxMemory !== null && this.memory.hasTooMuchLeftOver(module)) {
      // Memory left over from earlier jobs takes too much of this task's limit. Killing the child hands these jobs back
      // unstarted.
      this.#state = { kind: 'busy', batch };
      this.kill();
    } else this.#send(batch);
  }

  /** If the child has loaded any task code, kills it as soon as it has no job. */
  retire(): void {
    this.#isRetired ||= this.#previousJobId !== undefined || this.memory.hasLoaded || this.#batch !== undefined;
    if (this.#isRetired && this.idle) this.kill();
  }

  /**
   * Kills the child and its subprocesses. With a `failure`, the running job ends with it, and `ctx.signal` aborts
   * `grace` milliseconds before the kill.
   */
  kill(failure?: Failure, grace = 0): void {
    if (this.#state.kind === 'dying') return;
    const running = this.#running;
    if (failure) running?.stop(failure);
    const timer =
      failure && running && grace > 0 ? new KillGrace(this.process, this.#output, failure, grace) : undefined;
    this.#state = { kind: 'dying', batch: this.#batch, failure, grace: timer };
    this.#listener.onUnavailable?.(this);
    if (!timer) this.process.kill();
  }

  get #batch(): Batch | undefined {
    return 'batch' in this.#state ? this.#state.batch : undefined;
  }

  get #running(): Attempt | undefined {
    return this.#latest?.isRunning && this.#attempts.has(this.#latest.job.id) ? this.#latest : undefined;
  }

  #send(batch: Batch): void {
    this.#state = { kind: 'busy', batch };
    this.process.send(batch.frames);
    this.#output.clearStderr();
    this.memory.begin(batch.module);
    this.#setAlarm();
  }

  // Handling frames. A frame that is out of order throws, which kills the child.

  #onFrame(line: string): void {
    const batch = this.#batch;
    switch (line[0]) {
      case Report.Printed:
        return this.#output.print(reports.readPrinted(line));
      case Report.Logged:
        return this.#output.log(reports.readLogged(line));
      case Report.Uncaught:
        return this.#onUncaughtError(this.#output.attribute(reports.readUncaught(line)));
      case Report.MadeTmpDir:
        return this.#latest?.markTmpDir();
      case Report.Memory:
        return this.memory.onReport(reports.readOwnMemory(line));
      case Report.Aborted:
        return this.#state.kind === 'dying' ? this.#state.grace?.onAcknowledged() : undefined;
      case Report.Ready:
        if (this.#state.kind !== 'starting') return;
        this.memory.markBaseline();
        return this.#becomeIdle();
    }
    if (!batch) throw new Error('it reported on a job without having one');
    switch (line[0]) {
      case Report.Started:
        return this.#onStarted(batch);
      case Report.Idle:
        return this.#onBatchOver(batch, reports.readDuration(line));
      case Report.Loading:
        return batch.markLoading();
      case Report.Loaded:
        return this.memory.markLoaded(batch.module, reports.readGrowth(line));
      case Report.Described:
        return this.#onDescribed(batch, reports.readSettings(line));
      case Report.Unloadable:
        return this.#giveUpOn(batch, failures.loadThrew(reports.readError(line)));
      default:
        return this.#onAttemptFrame(batch, line);
    }
  }

  #onDescribed(batch: Batch, settings: TaskSettings): void {
    if (!batch.isDescribing) throw new Error('it described a module out of turn');
    if (this.#state.kind !== 'busy') return;
    this.#onDescription?.({ settings });
    this.#becomeIdle();
  }

  #onStarted(batch: Batch): void {
    if (this.#running) throw new Error('it started a job out of turn');
    const job = batch.markStarted();
    if (!job) return;
    this.#latest = new Attempt(job, this.#host);
    this.#attempts.set(job.id, this.#latest);
    this.#setAlarm();
  }

  #onAttemptFrame(batch: Batch, line: string): void {
    const attempt = this.#running;
    if (!attempt) throw new Error('it reported on a job that was not running');
    attempt.handleFrame(line);
    if (!attempt.reported) return;
    const { maxMemory, fresh } = batch.module.policy;
    batch.waitingSince = attempt.endedAt as number;
    if (maxMemory !== null || attempt.reported.kind === 'failed') this.memory.sample();
    // A stopped or fresh attempt finishes when its process is gone. The only job of a batch finishes in `#onBatchOver`,
    // once its raw output has been read.
    if (attempt.stoppedFor) return;
    if (fresh) this.kill();
    else if (batch.size > 1) this.#finish(attempt);
  }

  #onBatchOver(batch: Batch, took: number): void {
    // A start mark with no ending means that the job missed `startBy` and did not run. A batch's first job is never
    // late.
    const late = this.#running;
    const ended = batch.started - (late ? 1 : 0);
    if (batch.isDescribing || (ended === 0 && this.#host.isSandboxed)) throw new Error('it was idle out of turn');
    if (late && ended === 0) throw new Error('it dropped a job that it had started');
    if (ended > 0) this.#listener.onTimed?.(batch.module, took / ended);
    if (late) this.#attempts.delete(late.job.id);
    this.#handBack(late ? [late.job, ...batch.close()] : batch.close());
    const finish = () => {
      if (this.#state.kind !== 'busy') return;
      for (const attempt of this.#attempts.values()) this.#finish(attempt);
      this.#isRetired ||= this.memory.hasTooMuchLeftOver(batch.module);
      this.#becomeIdle();
    };
    // Raw output that was written before the outcome has been read after one more round of I/O.
    if (this.#attempts.size > 0) void nextTurn().then(nextTurn).then(finish);
    else finish();
  }

  // Deciding which job or module is to blame.

  #onUncaughtError({ origin, current, failure }: UncaughtError): void {
    const batch = this.#batch;
    const { isSandboxed } = this.#host;
    if (this.#running && (current || isSandboxed)) return this.kill(failure);
    if (batch?.isLoading && (current || isSandboxed)) return this.#giveUpOn(batch, failures.loadThrew(failure.error));
    if (isSandboxed && this.#uncaughtError) return;
    const fields = { ...origin, error: failure.error };
    this.#setup.log.error(fields, 'uncaught error outside any running job; replacing the child');
    this.#uncaughtError ??= failure.error;
    this.#isRetired = true;
    if (!batch) this.kill();
  }

  #onOverMemory(maxMemory: number): void {
    const batch = this.#batch;
    const failure = failures.memoryFailure(maxMemory, this.#previousJobId);
    if (this.#state.kind === 'dying') return this.process.kill();
    // Memory is sampled once more as a job ends, so one that has just reported is to blame too.
    for (const attempt of this.#attempts.values()) attempt.stop(failure);
    if (this.#attempts.size > 0) this.kill(failure);
    // With no job started, only a sandbox is killed. A trusted module that is too large fails its job once that starts.
    else if (batch && this.#host.isSandboxed) this.#giveUpOn(batch, failures.loadOverran(maxMemory));
    else if (this.#host.isSandboxed) this.kill();
  }

  #onAlarm(asOf: number): void {
    const state = this.#state;
    if (state.kind === 'starting' && asOf >= state.readyBy) {
      state.readyBy = Infinity;
      this.process.kill();
    } else if (state.kind === 'busy') {
      if (asOf >= state.batch.startBy) this.#handBack(state.batch.withdraw());
      if (asOf >= this.#deadline(state.batch)) this.#onDeadline(state.batch);
    }
    this.#setAlarm();
  }

  #setAlarm(): void {
    const state = this.#state;
    if (state.kind === 'starting') this.#alarm.ringBy(state.readyBy);
    if (state.kind !== 'busy') return;
    const { batch } = state;
    this.#alarm.ringBy(Math.min(this.#deadline(batch), batch.canWithdraw ? batch.startBy : Infinity));
  }

  /** When the running job times out, or else when the child has taken too long to start one. */
  #deadline(batch: Batch): number {
    return this.#running?.deadline ?? batch.waitingSince + this.#setup.loadTimeout;
  }

  #onDeadline(batch: Batch): void {
    const { loadTimeout, killGrace } = this.#setup;
    const attempt = this.#running;
    if (!attempt) return this.#giveUpOn(batch, failures.loadHung(loadTimeout));
    const failure = failures.timeoutFailure(
      attempt.job.policy.timeout as number,
      this.#previousJobId,
      this.#uncaughtError,
    );
    this.memory.sample();
    // The grace period counts from the deadline, but the task gets at least half of it if the worker noticed late.
    this.kill(failure, Math.max(attempt.deadline + killGrace - now(), killGrace / 2));
  }

  /** Kills a child that is running no job, and blames the module if that was loading. */
  #giveUpOn(batch: Batch, problem: string): void {
    if (this.#state.kind === 'dying') return;
    if (batch.isLoading) this.#reportUnloadable(batch, problem);
    else this.#setup.log.warn({ previousJobId: this.#previousJobId }, 'a child has stopped answering; replacing it');
    this.kill();
  }

  #onGone(exit: Exit): string | undefined {
    const state = this.#state;
    const batch = this.#batch;
    const running = this.#running;
    const killed = state.kind === 'dying' ? state : undefined;
    const stuckAt = this.#output.close(batch?.module);
    const { stderr } = this.#output;
    this.#state = { kind: 'dying' };
    this.#alarm.stop();
    this.memory.stop();
    killed?.grace?.stop();
    this.#listener.onUnavailable?.(this);

    if (batch?.isLoading && (!killed || batch.isDescribing))
      this.#reportUnloadable(batch, failures.loadDied(exit, stderr));
    running?.stop(killed?.failure ?? failures.crashFailure(exit, stderr, running.output, this.#previousJobId));
    for (const attempt of this.#attempts.values()) {
      if (stuckAt) attempt.addStack(stuckAt);
      this.#finish(attempt);
    }
    this.#handBack(batch?.unstarted ?? []);
    this.#output.flush();
    if (killed || running || batch?.isLoading) return undefined;
    return `A child ${exit.how} ${state.kind === 'starting' ? 'while starting' : 'between jobs'}${stderr && `:\n${stderr}`}`;
  }

  // Notifying the listener.

  #finish(attempt: Attempt): void {
    const { job } = attempt;
    this.#output.flush();
    this.#attempts.delete(job.id);
    this.#previousJobId = job.id;
    this.#listener.onEnded?.(job, attempt.finish());
  }

  #handBack(jobs: ClaimedJob[]): void {
    for (const job of jobs) this.#listener.onEnded?.(job, UNSTARTED);
  }

  #reportUnloadable(batch: Batch, problem: string): void {
    if (batch.isDescribing) this.#onDescription?.({ problem });
    else this.#listener.onUnloadable?.(batch.module, problem);
  }

  #becomeIdle(): void {
    this.#state = { kind: 'idle' };
    this.memory.pause();
    if (this.#isRetired) this.kill();
    else this.#listener.onIdle?.(this);
  }
}
