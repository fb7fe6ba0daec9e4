import { join } from 'node:path';
import { Command, frame, Report, tmpDirName } from '../../child/protocol.ts';
import { withFrames } from '../../job/errors/capture.ts';
import type { Failure } from '../../job/rules/decide.ts';
import type { Ending } from '../../job/rules/outcome.ts';
import type { JobStore } from '../../job/runtime/host.ts';
import type { Origin } from '../../job/runtime/logger.ts';
import { now } from '../../util/clock.ts';
import { OutputTail } from '../output/output-tail.ts';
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
  /** In milliseconds. Undefined where it is not measured. */
  cpuTime(): number | undefined;
  storeFor?(job: ClaimedJob): JobStore;
}

/**
 * The worker's side of one run of one job, from the child's start mark until its ending is reported. It owns the job's
 * deadline, output, `ctx` requests and resource usage. It knows nothing of the child's other attempts.
 *
 * Most jobs use none of `ctx`, so each part is created on first use.
 */
export class Attempt {
  readonly job: ClaimedJob;
  readonly startedAt = now();
  /** When the attempt times out, on the monotonic clock. */
  readonly deadline: number;
  /** When the child reported its end, or the worker decided to stop it. */
  endedAt: number | undefined;
  /** The ending that the child has reported, if it has. */
  reported: Ending | undefined;
  /** Why the worker stopped the attempt. This is its ending even if the task returns during the kill grace. */
  stoppedFor: Failure | undefined;
  /** If set, the job is to run again with no attempt spent, in a child with at most this many jobs. */
  rerunAmong: number | undefined;
  readonly #host: AttemptHost;
  #isFinished = false;
  #hasTmpDir = false;
  #output: OutputTail | undefined;
  #progress: ProgressWriter | undefined;
  #followUps: FollowUps | undefined;
  #requests: Requests | undefined;

  constructor(job: ClaimedJob, host: AttemptHost) {
    this.job = job;
    this.#host = host;
    this.deadline = this.startedAt + (job.policy.timeout ?? Infinity);
  }

  get isRunning(): boolean {
    return this.reported === undefined && !this.#isFinished;
  }

  /** The fields that identify this attempt's job in the log. */
  get origin(): Origin {
    return { jobId: this.job.id, task: this.job.task };
  }

  /** The tail of what the attempt has printed and logged so far. */
  get output(): string {
    return this.#output?.text ?? '';
  }

  addOutput(text: string): void {
    this.#output ??= new OutputTail();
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
          chained: this.#followUps?.takeJobs(),
        });
      case Report.Failed:
        return this.#end({ kind: 'failed', failure: reports.readFailure(line) });
      case Report.Snoozed:
        return this.#end({ kind: 'snoozed', ...reports.readSnooze(line) });
      case Report.Suspended: {
        const calls = this.#followUps?.takeCalls() ?? [];
        return this.#end({ kind: 'suspended', suspension: { ...reports.readSuspension(line), calls } });
      }
      case Report.Progressed:
        this.#progress ??= new ProgressWriter(this.#store());
        return this.#progress.set(reports.readProgress(line));
      case Report.FollowUp:
        this.#followUps ??= new FollowUps();
        return this.#followUps.add(reports.readFollowUp(line));
      case Report.Request:
        return this.#handleRequest(line);
      default:
        throw new Error('it sent an unknown frame');
    }
  }

  /** Records why the worker is stopping the attempt. `Child` aborts `ctx.signal` and kills the process. */
  stop(failure: Failure): void {
    this.stoppedFor ??= failure;
    this.endedAt ??= now();
  }

  /** Another job in its child may be to blame, so this run does not count, whatever it was stopped for. */
  excuse(groupSize: number): void {
    this.rerunAmong = groupSize;
    this.endedAt ??= now();
  }

  /** Adds the stack at which the task was stuck to the error of a stopped attempt. */
  addStack(frames: string): void {
    if (this.stoppedFor) this.stoppedFor = { ...this.stoppedFor, error: withFrames(this.stoppedFor.error, frames) };
  }

  /** Returns the ending, with its output, progress and usage. Call it once it is reported, stopped or excused. */
  finish(): Ending {
    const ending = this.#ending();
    this.#isFinished = true;
    if (this.#hasTmpDir) void removeFolder(join(this.#host.process.folder, tmpDirName(this.job)));
    ending.output = this.#output?.take();
    ending.progress = this.#progress?.close();
    ending.duration = Math.round(((this.endedAt as number) - this.startedAt) * 100) / 100;
    ending.cpuTime = this.#host.cpuTime();
    if (ending.kind === 'failed' || ending.cpuTime !== undefined)
      ending.peakMemory = this.#host.peakMemory() || undefined;
    return ending;
  }

  #ending(): Ending {
    if (this.rerunAmong !== undefined) return { kind: 'unstarted', rerun: true };
    return this.stoppedFor ? { kind: 'failed', failure: this.stoppedFor } : (this.reported as Ending);
  }

  #end(ending: Ending): void {
    this.reported = ending;
    this.endedAt ??= now();
  }

  #handleRequest(line: string): void {
    const chained = this.#followUps?.takeJobs() ?? [];
    this.#requests ??= new Requests(this.#store(), this.#host.isSandboxed, () => this.isRunning);
    void this.#requests
      .respond(reports.readRequest(line), chained)
      .then((reply) => reply && this.#host.process.send(frame(Command.Response, reply)));
  }

  #store(): JobStore {
    const store = this.#host.storeFor?.(this.job);
    if (!store) throw new Error('it made a request for a job that has no store');
    return store;
  }
}
