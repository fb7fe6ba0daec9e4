import { join } from 'node:path';
import { frame, Order, Report, tmpDirName } from '../../child/protocol.ts';
import { withFrames } from '../../job/errors/capture.ts';
import type { Failure } from '../../job/rules/decide.ts';
import type { Ending } from '../../job/rules/outcome.ts';
import type { JobStore } from '../../job/runtime/host.ts';
import type { Origin } from '../../job/runtime/logger.ts';
import { now } from '../../util/clock.ts';
import { Transcript } from '../output/transcript.ts';
import type { ChildProcess } from '../process/child-process.ts';
import { removeFolder } from '../process/remove-folder.ts';
import * as reports from '../read-frames.ts';
import type { ClaimedJob } from '../types.ts';
import { FollowUps } from './follow-ups.ts';
import { ProgressWriter } from './progress-writer.ts';
import { Requests } from './requests.ts';

/** What an attempt needs from the child that runs it. All of a child's attempts share it. */
export interface AttemptHost {
  process: ChildProcess;
  isSandboxed: boolean;
  /** In bytes. Zero where memory cannot be read. */
  peakMemory(): number;
  storeFor?(job: ClaimedJob): JobStore;
}

/**
 * The worker's side of one run of one job, from the child's start mark until its ending is reported. It owns the job's
 * deadline, its output, what it asks through `ctx`, and its usage. It knows nothing of the child's other attempts.
 *
 * Most jobs use none of `ctx`, so each part is made on first use.
 */
export class Attempt {
  readonly job: ClaimedJob;
  readonly startedAt = now();
  /** When it times out, on the monotonic clock. */
  readonly deadline: number;
  /** When the child reported its end, or the worker decided to stop it. */
  endedAt: number | undefined;
  /** The ending that the child has reported, if it has. */
  reported: Ending | undefined;
  /** Why the worker has stopped it. It ends so, even if the task returns during the grace. */
  stoppedFor: Failure | undefined;
  readonly #host: AttemptHost;
  #isFinished = false;
  #hasTmpDir = false;
  #output: Transcript | undefined;
  #progress: ProgressWriter | undefined;
  #attachments: FollowUps | undefined;
  #requests: Requests | undefined;

  constructor(job: ClaimedJob, host: AttemptHost) {
    this.job = job;
    this.#host = host;
    this.deadline = this.startedAt + (job.policy.timeout ?? Infinity);
  }

  get isRunning(): boolean {
    return this.reported === undefined && !this.#isFinished;
  }

  /** Names it in the log. */
  get origin(): Origin {
    return { jobId: this.job.id, task: this.job.task };
  }

  /** The end of what it has printed and logged so far. */
  get output(): string {
    return this.#output?.text ?? '';
  }

  addOutput(text: string): void {
    this.#output ??= new Transcript();
    this.#output.add(text);
  }

  markTmpDir(): void {
    this.#hasTmpDir = true;
  }

  /** Handles a frame that the job has sent: a request, or its ending. Throws for one that breaks the protocol. */
  handleFrame(line: string): void {
    switch (line[0]) {
      case Report.Completed:
        return this.#end({
          kind: 'completed',
          result: reports.readResult(line),
          chained: this.#attachments?.takeJobs(),
        });
      case Report.Failed:
        return this.#end({ kind: 'failed', failure: reports.readFailure(line) });
      case Report.Snoozed:
        return this.#end({ kind: 'snoozed', delay: reports.readSnooze(line) });
      case Report.Suspended: {
        const calls = this.#attachments?.takeCalls() ?? [];
        return this.#end({ kind: 'suspended', suspension: { ...reports.readSuspension(line), calls } });
      }
      case Report.Progressed:
        this.#progress ??= new ProgressWriter(this.#store());
        return this.#progress.set(reports.readProgress(line));
      case Report.Attached:
        this.#attachments ??= new FollowUps();
        return this.#attachments.add(reports.readAttachment(line));
      case Report.Asked:
        return this.#answer(line);
      default:
        throw new Error('it sent an unknown frame');
    }
  }

  /** Records that the worker is stopping it. Aborting its signal and killing its process are the child's to do. */
  stop(failure: Failure): void {
    this.stoppedFor ??= failure;
    this.endedAt ??= now();
  }

  /** Adds the frames in which a task that was stopped was stuck. */
  addStack(frames: string): void {
    if (this.stoppedFor) this.stoppedFor = { ...this.stoppedFor, error: withFrames(this.stoppedFor.error, frames) };
  }

  /** Gives how it ended, with its output, progress and usage. Call it once it has been reported or stopped. */
  finish(): Ending {
    const ending: Ending = this.stoppedFor ? { kind: 'failed', failure: this.stoppedFor } : (this.reported as Ending);
    this.#isFinished = true;
    if (this.#hasTmpDir) void removeFolder(join(this.#host.process.folder, tmpDirName(this.job)));
    ending.output = this.#output?.take();
    ending.progress = this.#progress?.close();
    ending.duration = Math.round(((this.endedAt as number) - this.startedAt) * 100) / 100;
    if (ending.kind === 'failed') ending.peakMemory = this.#host.peakMemory() || undefined;
    return ending;
  }

  #end(ending: Ending): void {
    this.reported = ending;
    this.endedAt ??= now();
  }

  #answer(line: string): void {
    const chained = this.#attachments?.takeJobs() ?? [];
    this.#requests ??= new Requests(this.#store(), this.#host.isSandboxed, () => this.isRunning);
    void this.#requests
      .answer(reports.readAsked(line), chained)
      .then((reply) => reply && this.#host.process.send(frame(Order.Answer, reply)));
  }

  #store(): JobStore {
    const store = this.#host.storeFor?.(this.job);
    if (!store) throw new Error('it spoke on behalf of no job');
    return store;
  }
}
