import { READS_PROC } from '../../child/memory.ts';
import { describeFailure } from '../../job/errors/capture.ts';
import { CpuLimitError } from '../../job/errors/classes.ts';
import { formatDuration } from '../../job/options/time.ts';
import type { Failure } from '../../job/rules/decide.ts';
import type { Policy } from '../../job/rules/policy.ts';
import { Alarm, now } from '../../util/clock.ts';
import type { ChildProcess } from '../process/child-process.ts';
import { type CpuClock, ProcCpuClock, PsCpuClock } from './cpu-clock.ts';
import { FairShare } from './fair-share.ts';

// In milliseconds.

/** Between readings of the processor time of a job with `maxCpu`. */
const LIMIT_INTERVAL = READS_PROC ? 20 : 100;
/** Between checks of a sandbox's share of the processor, and of a trusted child's. */
const SHARE_INTERVALS = { sandbox: 100, trusted: 500 };

/** Measures the processor time of one child's running job, enforces its `maxCpu`, and holds it to a fair share. */
export class UsageMeter {
  /** In milliseconds, as of the last `sample`. Undefined for a trusted job with no cap, which is not measured. */
  cpuTime: number | undefined;
  readonly share: FairShare;
  readonly #process: ChildProcess;
  readonly #onOverrun: (failure: Failure) => void;
  readonly #clock: CpuClock;
  readonly #alarm = new Alarm((asOf) => this.#onAlarm(asOf));
  readonly #shareInterval: number;
  #maxCpu: number | null = null;
  #sampleAt = Infinity;
  #checkShareAt = Infinity;

  constructor(process: ChildProcess, onOverrun: (failure: Failure) => void) {
    this.#process = process;
    this.#onOverrun = onOverrun;
    this.#clock = READS_PROC ? new ProcCpuClock(process) : new PsCpuClock(process);
    this.#shareInterval = SHARE_INTERVALS[process.isSandboxed ? 'sandbox' : 'trusted'];
    this.share = new FairShare(process);
  }

  /** Call it before the child is sent a job with this policy. With none, the child is only to load a module. */
  begin(policy: Policy | undefined): void {
    this.#maxCpu = policy?.maxCpu ?? null;
    const isMeasured = policy && (this.#maxCpu !== null || (policy.maxMemory !== null && READS_PROC));
    this.cpuTime = isMeasured || (policy && this.#process.isSandboxed) ? 0 : undefined;
    if (this.cpuTime !== undefined) this.#clock.reset();
    this.share.reset();
    const time = now();
    this.#sampleAt = this.#maxCpu === null ? Infinity : time + LIMIT_INTERVAL;
    this.#checkShareAt = time + this.#shareInterval;
    this.#setAlarm();
  }

  /**
   * The child has to load the job's module first, which is not the job's work. A sandbox has always done that before it
   * is given a job, so it cannot stop its clock by saying so.
   */
  markLoading(): void {
    if (!this.#process.isSandboxed) this.#sampleAt = Infinity;
  }

  markLoaded(): void {
    if (this.#process.isSandboxed || this.cpuTime === undefined) return;
    this.#clock.reset();
    if (this.#maxCpu !== null) this.#sampleAt = now() + LIMIT_INTERVAL;
    this.#setAlarm();
  }

  /** Updates `cpuTime`, and reports an overrun, once. */
  sample(): void {
    if (this.cpuTime === undefined) return;
    this.cpuTime = Math.round(this.#clock.read() * 100) / 100;
    const maxCpu = this.#maxCpu;
    if (maxCpu === null || this.cpuTime <= maxCpu) return;
    this.#maxCpu = null;
    const message = `The task used more than its maxCpu of ${formatDuration(maxCpu)} and was killed`;
    this.#onOverrun({ cause: 'cpu', error: describeFailure(CpuLimitError.name, message, { maxCpu }) });
  }

  /** Stops periodic sampling until the next job. */
  pause(): void {
    this.#sampleAt = Infinity;
    this.#checkShareAt = Infinity;
  }

  stop(): void {
    this.pause();
    this.#alarm.stop();
  }

  #onAlarm(asOf: number): void {
    if (asOf >= this.#checkShareAt) {
      this.#checkShareAt = now() + this.#shareInterval;
      this.share.check(this.#shareInterval);
      // This keeps the time of a subprocess that nobody waits for, and of a child that then crashes.
      if (this.#maxCpu === null) this.sample();
    }
    if (asOf >= this.#sampleAt) {
      this.#sampleAt = now() + LIMIT_INTERVAL;
      this.sample();
    }
    this.#setAlarm();
  }

  #setAlarm(): void {
    this.#alarm.ringBy(Math.min(this.#sampleAt, this.#checkShareAt));
  }
}
