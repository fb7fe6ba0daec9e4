import { Report, type Stray } from '../child/protocol.ts';
import type { ErrorRecord } from '../job/capture.ts';
import { Alarm, nextTurn, now } from '../job/clock.ts';
import type { Failure } from '../job/decide.ts';
import type { JobStore } from '../job/host.ts';
import type { Origin } from '../job/logger.ts';
import type { Ending } from '../job/outcome.ts';
import type { TaskSettings } from '../job/policy.ts';
import { MB } from '../job/size.ts';
import { Attendant } from './attendant.ts';
import { Batch } from './batch.ts';
import * as failures from './failures.ts';
import { MemoryGauge } from './gauge.ts';
import { Grace } from './grace.ts';
import { ChildOutput } from './output.ts';
import { PostMortem } from './post-mortem.ts';
import { ChildProcess, type Exit } from './process.ts';
import * as reports from './reports.ts';
import type { Sandbox } from './sandbox/sandbox.ts';
import type { ChildSetup, TaskModule, Work } from './work.ts';

export interface ChildListener {
  /** It takes a batch from now until `onUnavailable`, or until it is given one. */
  onIdle(child: Child): void;
  onUnavailable(child: Child): void;
  /** Called exactly once for each job given. */
  onEnded(job: Work, ending: Ending): void;
  storeFor(job: Work): JobStore;
  onPace(module: TaskModule, milliseconds: number): void;
  /** A task has written straight to a descriptor, which does not say for which job of a batch. */
  onRawOutput(module: TaskModule): void;
  onUnloadable(module: TaskModule, problem: string): void;
}

export type Description = { settings: TaskSettings } | { problem: string };

type State =
  | { kind: 'starting'; readyBy: number }
  | { kind: 'idle' }
  | { kind: 'busy'; batch: Batch }
  /** `condemned` was running when the verdict fell. It ends so, even if it returns during the grace. */
  | { kind: 'dying'; batch?: Batch; verdict?: Failure; condemned?: Work; grace?: Grace };

const UNSTARTED: Ending = { kind: 'unstarted' };
const MOST_LOGGED_BY_SANDBOX = MB;

/** One child as the worker sees it: what it runs, when that must be over, and who is to blame if it dies. */
export class Child {
  /** Resolves once it is gone and its jobs have ended: to what happened, unless the worker meant it or a job shows it. */
  readonly gone: Promise<string | undefined>;
  readonly process: ChildProcess;
  readonly gauge: MemoryGauge;
  readonly #setup: ChildSetup;
  readonly #listener: Partial<ChildListener>;
  readonly #sandboxed: boolean;
  readonly #output: ChildOutput;
  readonly #postMortem: PostMortem;
  readonly #attendant: Attendant;
  readonly #alarm = new Alarm((asOf) => this.#onAlarm(asOf));

  #state: State;
  #answer: ((description: Description) => void) | undefined;
  /** A job that has ended, and waits for the last of its output. */
  #held: { job: Work; ending: Ending } | undefined;
  #previousJobId: string | undefined;
  #retired = false;
  /** What a finished job or another task's module has thrown. */
  #stray: ErrorRecord | undefined;

  constructor(setup: ChildSetup, listener: Partial<ChildListener>, sandbox?: Sandbox) {
    this.#setup = setup;
    this.#listener = listener;
    this.#sandboxed = sandbox !== undefined;
    this.#state = { kind: 'starting', readyBy: now() + setup.loadTimeout };
    this.process = new ChildProcess(setup, sandbox, {
      onFrame: (line) => this.#onFrame(line),
      onRawOutput: (stream, text) => {
        if (this.#batch) listener.onRawOutput?.(this.#batch.module);
        this.#postMortem.takeRaw(stream, text);
      },
    });
    this.gauge = new MemoryGauge(this.process, (maxMemory) => this.#onOverrun(maxMemory));
    this.#output = new ChildOutput(setup.log, sandbox ? MOST_LOGGED_BY_SANDBOX : Infinity);
    this.#postMortem = new PostMortem(this.#output, this.gauge);
    this.#attendant = new Attendant({
      process: this.process,
      postMortem: this.#postMortem,
      sandboxed: this.#sandboxed,
      running: () => this.#batch?.running,
      storeFor: listener.storeFor,
    });
    this.gone = this.process.gone.then((exit) => this.#onGone(exit));
    this.#setAlarm();
  }

  get idle(): boolean {
    return this.#state.kind === 'idle';
  }

  /** It is idle, or will be once it has started. */
  get isFree(): boolean {
    return this.idle || this.#state.kind === 'starting';
  }

  /** The jobs that it was given and that have not ended. */
  get jobs(): Work[] {
    const first = this.#held?.job ?? (this.#state.kind === 'dying' ? this.#state.condemned : undefined);
    const unended = this.#batch?.unended ?? [];
    return first && !unended.includes(first) ? [first, ...unended] : unended;
  }

  /** Loads a module, and gives its options. The child need not be ready yet. */
  describe(module: TaskModule): Promise<Description> {
    this.#begin(new Batch(module, [], Infinity));
    return new Promise((resolve) => {
      this.#answer = resolve;
    });
  }

  run(jobs: Work[], startBy: number): void {
    const { module } = jobs[0] as Work;
    const batch = new Batch(module, jobs, startBy);
    if (this.#previousJobId && module.policy.maxMemory !== null && this.gauge.isOutgrown(module)) {
      this.#state = { kind: 'busy', batch };
      this.kill();
    } else this.#begin(batch);
  }

  /** If it has loaded any code, it is killed as soon as it has no job. */
  retire(): void {
    this.#retired ||= this.#previousJobId !== undefined || this.gauge.hasLoaded || this.#batch !== undefined;
    if (this.#retired && this.idle) this.kill();
  }

  /** Aborts the running job's signal, and kills every process after `grace`. That job then ends as `verdict`. */
  kill(verdict?: Failure, grace = 0): void {
    if (this.#state.kind === 'dying') return;
    const batch = this.#batch;
    const condemned = verdict && batch?.running;
    const warning = condemned && grace > 0 ? new Grace(this.process, this.#postMortem, verdict, grace) : undefined;
    this.#state = { kind: 'dying', batch, verdict, condemned, grace: warning };
    this.#postMortem.markEnd();
    this.#listener.onUnavailable?.(this);
    if (!warning) this.process.kill();
  }

  get #batch(): Batch | undefined {
    return 'batch' in this.#state ? this.#state.batch : undefined;
  }

  #begin(batch: Batch): void {
    this.#state = { kind: 'busy', batch };
    this.process.send(batch.frames);
    this.#output.forgetStderr();
    this.gauge.begin(batch.module);
    this.#setAlarm();
  }

  /** A sandbox cannot speak for another job. */
  #attribute<Line extends { origin?: Origin }>(line: Line): Line {
    return this.#sandboxed ? { ...line, origin: this.#postMortem.origin } : line;
  }

  #onFrame(line: string): void {
    const batch = this.#batch;
    switch (line[0]) {
      case Report.Printed:
        return this.#output.print(this.#attribute(reports.readPrinted(line)));
      case Report.Logged:
        return this.#output.log(this.#attribute(reports.readLogged(line)));
      case Report.Stray:
        return this.#onStray(this.#attribute(reports.readStray(line)));
      case Report.MadeTmpDir:
        this.#attendant.madeTmpDir = true;
        return;
      case Report.Memory:
        return this.gauge.hear(reports.readOwnMemory(line));
      case Report.Aborted:
        return this.#state.kind === 'dying' ? this.#state.grace?.heard() : undefined;
      case Report.Ready:
        if (this.#state.kind !== 'starting') return;
        this.gauge.markBare();
        return this.#becomeIdle();
    }
    if (!batch) throw new Error('it reported on a job without having one');
    this.#onBatchFrame(batch, line);
  }

  #onBatchFrame(batch: Batch, line: string): void {
    switch (line[0]) {
      case Report.Started: {
        const job = batch.start();
        if (job) this.#postMortem.markStart(job);
        return this.#setAlarm();
      }
      case Report.Idle:
        return this.#onBatchOver(batch, reports.readDuration(line));
      case Report.Loading:
        return batch.load();
      case Report.Loaded:
        return this.gauge.markLoaded(batch.module, reports.readGrowth(line));
      case Report.Described:
        return this.#onDescribed(batch, reports.readSettings(line));
      case Report.Unloadable:
        return this.#giveUpOn(batch, failures.loadThrew(reports.readError(line)));
    }
    const ending = this.#attendant.hear(line);
    if (ending) this.#end(batch, ending);
  }

  #onDescribed(batch: Batch, settings: TaskSettings): void {
    if (!batch.describes) throw new Error('it described a module out of turn');
    if (this.#state.kind !== 'busy') return;
    this.#answer?.({ settings });
    this.#becomeIdle();
  }

  #end(batch: Batch, ending: Ending): void {
    const { maxMemory, fresh } = batch.module.policy;
    if (maxMemory !== null || ending.kind === 'failed') this.gauge.sample();
    const job = batch.end();
    if (this.#state.kind === 'dying' && this.#state.condemned === job) return;
    if (ending.kind === 'failed') this.#postMortem.markEnd();
    this.#held = { job, ending };
    if (fresh) this.kill();
    else if (!batch.solo) this.#release();
  }

  #release(): void {
    if (!this.#held) return;
    const { job, ending } = this.#held;
    this.#held = undefined;
    this.#previousJobId = job.id;
    this.#attendant.tidyAfter(job);
    this.#listener.onEnded?.(job, this.#postMortem.complete(ending));
  }

  #onBatchOver(batch: Batch, took: number): void {
    if (batch.describes || (batch.ended === 0 && this.#sandboxed)) throw new Error('it was idle out of turn');
    if (batch.ended > 0) this.#listener.onPace?.(batch.module, took / batch.ended);
    this.#handBack(batch.close());
    const finish = () => {
      if (this.#state.kind !== 'busy') return;
      this.#release();
      this.#retired ||= this.gauge.isOutgrown(batch.module);
      this.#becomeIdle();
    };
    // Raw output that was written before the outcome has been read after one more round of I/O.
    if (this.#held) void nextTurn().then(nextTurn).then(finish);
    else finish();
  }

  #onStray({ origin, current, failure }: Stray): void {
    const batch = this.#batch;
    if (batch?.running && (current || this.#sandboxed)) return this.kill(failure);
    if (batch?.loading && (current || this.#sandboxed)) return this.#giveUpOn(batch, failures.loadThrew(failure.error));
    if (this.#sandboxed && this.#stray) return;
    const fields = { ...origin, error: failure.error };
    this.#setup.log.error(fields, 'uncaught error outside any running job; replacing the child');
    this.#stray ??= failure.error;
    this.#retired = true;
    if (!batch) this.kill();
  }

  #onOverrun(maxMemory: number): void {
    const batch = this.#batch;
    if (this.#state.kind === 'dying') this.process.kill();
    else if (batch?.running) this.kill(failures.memoryFailure(maxMemory, this.#previousJobId));
    // A trusted module that is too large shows as such in its job.
    else if (batch && this.#sandboxed) this.#giveUpOn(batch, failures.loadOverran(maxMemory));
    else if (this.#sandboxed) this.kill();
  }

  #giveUpOn(batch: Batch, problem: string): void {
    if (this.#state.kind === 'dying') return;
    if (batch.loading) this.#reportUnloadable(batch, problem);
    else this.#setup.log.warn({ previousJobId: this.#previousJobId }, 'a child has stopped answering; replacing it');
    this.kill();
  }

  #reportUnloadable(batch: Batch, problem: string): void {
    if (batch.describes) this.#answer?.({ problem });
    else this.#listener.onUnloadable?.(batch.module, problem);
  }

  #onAlarm(asOf: number): void {
    const state = this.#state;
    if (state.kind === 'starting' && asOf >= state.readyBy) {
      state.readyBy = Infinity;
      this.process.kill();
    } else if (state.kind === 'busy') {
      if (asOf >= state.batch.startBy) this.#handBack(state.batch.withdraw());
      if (asOf >= state.batch.deadline(this.#setup.loadTimeout)) this.#onDeadline(state.batch);
    }
    this.#setAlarm();
  }

  #onDeadline(batch: Batch): void {
    const { loadTimeout, killGrace } = this.#setup;
    if (!batch.running) return this.#giveUpOn(batch, failures.loadHung(loadTimeout));
    const failure = failures.timeoutFailure(batch.running.policy.timeout as number, this.#previousJobId, this.#stray);
    this.gauge.sample();
    // The grace counts from the deadline, though a worker that has come late to that leaves the task half of it.
    this.kill(failure, Math.max(batch.deadline(loadTimeout) + killGrace - now(), killGrace / 2));
  }

  #setAlarm(): void {
    const state = this.#state;
    if (state.kind === 'starting') this.#alarm.ringBy(state.readyBy);
    if (state.kind !== 'busy') return;
    const { batch } = state;
    this.#alarm.ringBy(Math.min(batch.deadline(this.#setup.loadTimeout), batch.hasWaiting ? batch.startBy : Infinity));
  }

  #onGone(exit: Exit): string | undefined {
    const state = this.#state;
    const batch = this.#batch;
    const dying = state.kind === 'dying' ? state : undefined;
    this.#postMortem.flush();
    this.#release();
    const { jobs } = this;
    const { stderr, recent } = this.#output;
    this.#state = { kind: 'dying' };
    this.#alarm.stop();
    this.gauge.stop();
    dying?.grace?.stop();
    this.#listener.onUnavailable?.(this);

    if (batch?.loading && (!dying || batch.describes)) this.#reportUnloadable(batch, failures.loadDied(exit, stderr));
    for (const job of jobs) {
      if (job !== batch?.running && job !== dying?.condemned) this.#handBack([job]);
      else {
        const verdict = dying?.verdict ?? failures.crashFailure(exit, stderr, recent, this.#previousJobId);
        const failure = this.#postMortem.withStack(verdict, job.module);
        this.#listener.onEnded?.(job, this.#postMortem.complete({ kind: 'failed', failure }));
      }
    }
    this.#output.flush();
    if (dying || batch?.running || batch?.loading) return undefined;
    return `A child ${exit.how} ${state.kind === 'starting' ? 'while starting' : 'between jobs'}${stderr && `:\n${stderr}`}`;
  }

  #becomeIdle(): void {
    this.#state = { kind: 'idle' };
    this.gauge.rest();
    if (this.#retired) this.kill();
    else this.#listener.onIdle?.(this);
  }

  #handBack(jobs: Work[]): void {
    for (const job of jobs) this.#listener.onEnded?.(job, UNSTARTED);
  }
}
