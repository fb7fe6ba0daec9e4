import { join } from 'node:path';
import { frame, Order, Report, type Stray, tmpDirName } from '../child/protocol.ts';
import type { ErrorRecord } from '../job/capture.ts';
import { Alarm, now } from '../job/clock.ts';
import type { Failure } from '../job/decide.ts';
import type { JobStore } from '../job/host.ts';
import type { Origin } from '../job/logger.ts';
import type { Ending } from '../job/outcome.ts';
import { answer } from './answer.ts';
import { Attachments } from './attachments.ts';
import { Batch } from './batch.ts';
import { crashFailure, loadDied, loadHung, loadThrew, timeoutFailure } from './failures.ts';
import { removeFolder } from './folders.ts';
import { ChildOutput } from './output.ts';
import { ChildProcess, type Exit } from './process.ts';
import {
  readAsked,
  readAttachment,
  readDuration,
  readError,
  readFailure,
  readLogged,
  readPrinted,
  readResult,
  readStray,
  readSuspension,
} from './reports.ts';
import type { ChildSetup, TaskModule, Work } from './work.ts';

export interface ChildListener {
  /** It takes a batch from now until `onUnavailable`, or until it is given one. */
  onIdle(child: Child): void;
  onUnavailable(child: Child): void;
  /** Called exactly once for each job given. */
  onEnded(job: Work, ending: Ending): void;
  storeFor(job: Work): JobStore;
  onPace(module: TaskModule, milliseconds: number): void;
  onUnloadable(module: TaskModule, problem: string): void;
}

type State =
  | { kind: 'starting'; readyBy: number }
  | { kind: 'idle' }
  | { kind: 'busy'; batch: Batch }
  /** `condemned` was running when the verdict fell. It ends so, even if it returns during the grace. */
  | { kind: 'dying'; killAt: number; batch?: Batch; verdict?: Failure; condemned?: Work };

const UNSTARTED: Ending = { kind: 'unstarted' };

/** One child as the worker sees it: what it runs, when that must be over, and who is to blame if it dies. */
export class Child {
  /** Resolves once it is gone and its jobs have ended: to what happened, unless the worker meant it or a job shows it. */
  readonly gone: Promise<string | undefined>;
  readonly #setup: ChildSetup;
  readonly #listener: ChildListener;
  readonly #process: ChildProcess;
  readonly #output: ChildOutput;
  readonly #alarm = new Alarm((asOf) => this.#onAlarm(asOf));
  readonly #attachments = new Attachments();
  #state: State;
  #previous: Pick<Work, 'id' | 'module'> | undefined;
  #madeTmpDir = false;
  /** What a finished job or another task's module has thrown. Nothing new starts here after that. */
  #stray: ErrorRecord | undefined;

  constructor(setup: ChildSetup, listener: ChildListener) {
    this.#setup = setup;
    this.#listener = listener;
    this.#output = new ChildOutput(setup.log);
    this.#state = { kind: 'starting', readyBy: now() + setup.loadTimeout };
    this.#process = new ChildProcess(setup, {
      onFrame: (line) => this.#onFrame(line),
      onRawOutput: (stream, text) => this.#output.print({ origin: this.#origin, stream, text }),
    });
    this.gone = this.#process.gone.then((exit) => this.#onGone(exit));
    this.#setAlarm();
  }

  /** The jobs that it was given and that have not ended. */
  get jobs(): Work[] {
    const condemned = this.#state.kind === 'dying' ? this.#state.condemned : undefined;
    const unended = this.#batch?.unended ?? [];
    return condemned && !unended.includes(condemned) ? [condemned, ...unended] : unended;
  }

  run(jobs: Work[], startBy: number): void {
    const batch = new Batch(jobs, startBy);
    this.#state = { kind: 'busy', batch };
    this.#process.send(batch.frames);
    this.#output.forgetStderr();
    this.#setAlarm();
  }

  /** Aborts the running job's signal, and kills every process after `grace`. That job then ends as `verdict`. */
  kill(verdict?: Failure, grace = 0): void {
    if (this.#state.kind === 'dying') return;
    const batch = this.#batch;
    const condemned = verdict && batch?.running;
    const warn = condemned && grace > 0;
    this.#state = { kind: 'dying', killAt: warn ? now() + grace : Infinity, batch, verdict, condemned };
    this.#listener.onUnavailable(this);
    if (warn) this.#process.send(frame(Order.Abort, verdict.error));
    else this.#process.kill();
    this.#setAlarm();
  }

  get #batch(): Batch | undefined {
    return 'batch' in this.#state ? this.#state.batch : undefined;
  }

  get #origin(): Origin | undefined {
    const job = this.#batch?.next ?? this.#previous;
    return job && { jobId: job.id, task: job.module.name };
  }

  #onFrame(line: string): void {
    const batch = this.#batch;
    switch (line[0]) {
      case Report.Printed:
        return this.#output.print(readPrinted(line));
      case Report.Logged:
        return this.#output.log(readLogged(line));
      case Report.Stray:
        return this.#onStray(readStray(line));
      case Report.MadeTmpDir:
        this.#madeTmpDir = true;
        return;
      case Report.Ready:
        if (this.#state.kind === 'starting') this.#becomeIdle();
        return;
    }
    if (!batch) throw new Error('it reported on a job without having one');
    this.#onProgress(batch, line);
  }

  #onProgress(batch: Batch, line: string): void {
    switch (line[0]) {
      case Report.Started:
        batch.start();
        return this.#setAlarm();
      case Report.Completed:
        return this.#end(batch, { kind: 'completed', result: readResult(line), chained: this.#attachments.takeJobs() });
      case Report.Suspended:
        return this.#end(batch, {
          kind: 'suspended',
          suspension: { ...readSuspension(line), calls: this.#attachments.takeCalls() },
        });
      case Report.Attached:
        return this.#attachments.add(readAttachment(line));
      case Report.Asked:
        return this.#onAsked(batch, line);
      case Report.Failed:
        return this.#end(batch, { kind: 'failed', failure: readFailure(line) });
      case Report.Idle:
        return this.#onBatchOver(batch, readDuration(line));
      case Report.Loading:
        return batch.load();
      case Report.Unloadable:
        return this.#giveUpOn(batch, loadThrew(readError(line)));
      default:
        throw new Error('it sent an unknown frame');
    }
  }

  #onAsked(batch: Batch, line: string): void {
    const job = batch.running;
    if (!job) throw new Error('it asked on behalf of no job');
    const isRunning = () => this.#batch?.running === job;
    void answer(readAsked(line), this.#attachments.takeJobs() ?? [], this.#listener.storeFor(job), isRunning).then(
      (reply) => reply && this.#process.send(frame(Order.Answer, reply)),
    );
  }

  #end(batch: Batch, ending: Ending): void {
    const job = batch.end();
    if (this.#state.kind === 'dying' && this.#state.condemned === job) return;
    this.#output.flush();
    this.#previous = { id: job.id, module: job.module };
    if (this.#madeTmpDir) void removeFolder(join(this.#process.folder, tmpDirName(job)));
    this.#madeTmpDir = false;
    this.#listener.onEnded(job, ending);
  }

  #onBatchOver(batch: Batch, took: number): void {
    if (batch.ended > 0) this.#listener.onPace(batch.module, took / batch.ended);
    this.#handBack(batch.close());
    if (this.#stray) this.kill();
    if (this.#state.kind === 'busy') this.#becomeIdle();
  }

  #onStray({ origin, current, failure }: Stray): void {
    const batch = this.#batch;
    if (batch?.running && current) return this.kill(failure);
    if (batch?.loading && current) return this.#giveUpOn(batch, loadThrew(failure.error));
    this.#setup.log.error(
      { ...origin, error: failure.error },
      'uncaught error outside any running job; replacing the child',
    );
    this.#stray ??= failure.error;
    if (!batch) this.kill();
  }

  #giveUpOn(batch: Batch, problem: string): void {
    if (this.#state.kind === 'dying') return;
    if (batch.loading) this.#listener.onUnloadable(batch.module, problem);
    else this.#setup.log.warn({ previousJobId: this.#previous?.id }, 'a child has stopped answering; replacing it');
    this.kill();
  }

  #onAlarm(asOf: number): void {
    const state = this.#state;
    if (state.kind === 'starting' && asOf >= state.readyBy) {
      state.readyBy = Infinity;
      this.#process.kill();
    } else if (state.kind === 'dying' && asOf >= state.killAt) {
      state.killAt = Infinity;
      this.#process.kill();
    } else if (state.kind === 'busy') {
      const { batch } = state;
      const { loadTimeout, killGrace } = this.#setup;
      if (asOf >= batch.startBy) this.#handBack(batch.withdraw());
      if (asOf >= batch.deadline(loadTimeout)) {
        if (!batch.running) this.#giveUpOn(batch, loadHung(loadTimeout));
        else
          this.kill(timeoutFailure(batch.running.policy.timeout as number, this.#previous?.id, this.#stray), killGrace);
      }
    }
    this.#setAlarm();
  }

  #setAlarm(): void {
    const state = this.#state;
    if (state.kind === 'starting') this.#alarm.ringBy(state.readyBy);
    if (state.kind === 'dying') this.#alarm.ringBy(state.killAt);
    if (state.kind !== 'busy') return;
    const { batch } = state;
    this.#alarm.ringBy(Math.min(batch.deadline(this.#setup.loadTimeout), batch.hasWaiting ? batch.startBy : Infinity));
  }

  #onGone(exit: Exit): string | undefined {
    const state = this.#state;
    const { jobs } = this;
    const batch = this.#batch;
    const { stderr } = this.#output;
    const dying = state.kind === 'dying' ? state : undefined;
    this.#state = { kind: 'dying', killAt: Infinity };
    this.#alarm.stop();
    this.#output.flush();
    this.#listener.onUnavailable(this);

    if (batch?.loading && !dying) this.#listener.onUnloadable(batch.module, loadDied(exit, stderr));
    const failure = dying?.verdict ?? crashFailure(exit, stderr, this.#previous?.id);
    for (const job of jobs) {
      const wasRunning = job === batch?.running || job === dying?.condemned;
      this.#listener.onEnded(job, wasRunning ? { kind: 'failed', failure } : UNSTARTED);
    }
    if (dying || batch?.running || batch?.loading) return undefined;
    return `A child ${exit.how} ${state.kind === 'starting' ? 'while starting' : 'between jobs'}${stderr && `:\n${stderr}`}`;
  }

  #becomeIdle(): void {
    this.#state = { kind: 'idle' };
    this.#listener.onIdle(this);
  }

  #handBack(jobs: Work[]): void {
    for (const job of jobs) this.#listener.onEnded(job, UNSTARTED);
  }
}
