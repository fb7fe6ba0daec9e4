import { READS_PROC } from '../../child/memory.ts';
import type { OwnMemory } from '../../child/protocol.ts';
import { MB } from '../../job/options/size.ts';
import { Alarm, now } from '../../util/clock.ts';
import type { ChildProcess } from '../process/child-process.ts';
import { type ProcId, sizesOf, writeProc } from '../process/proc.ts';
import type { TaskModule } from '../types.ts';
import { PortableMemory, type Reading } from './portable.ts';

/** How much a child with no memory limit may grow, beyond its loaded modules, before it is replaced. */
const MAX_GROWTH = 256 * MB;

// In milliseconds. In each pair, the first value is for a task with `maxMemory`, and the second for one without.

/** The shortest and the longest time between samples of a running job. */
const INTERVALS = [10, 50];
const MAX_INTERVALS = [20, 1000];
/** A reading younger than this is reused, so that quick jobs do not each pay for a new one. */
const MAX_READING_AGES = [2, 25];
/** The fraction of the worker's time that sampling one child may take. */
const MAX_TIME_SHARE = 0.05;
/** Between samples without /proc, where each one starts `ps` twice. */
const PORTABLE_INTERVAL = 100;

/**
 * Tracks the memory of one child and its subprocesses, and separates a job's own use from what earlier jobs left
 * behind.
 */
export class MemoryMonitor {
  /** The highest use since `begin`, in bytes. Zero where memory cannot be read. */
  peak = 0;
  readonly #process: ChildProcess;
  readonly #onOverrun: (maxMemory: number) => void;
  readonly #alarm = new Alarm((asOf) => this.#onAlarm(asOf));
  readonly #portable = READS_PROC ? undefined : new PortableMemory();
  /** How many bytes loading each module took, by its path. */
  readonly #moduleSizes = new Map<string, number>();
  #last: Reading = { at: -Infinity, own: 0, ownPeak: 0, total: 0 };
  #baseline = 0;
  /** A sandbox's size once its module has loaded. It is measured, since a sandbox could report any growth. */
  #loadedSize: number | undefined;
  #maxMemory: number | null = null;
  #limit = Infinity;
  #beganAt = 0;
  #dueAt = Infinity;
  #peakBefore = 0;

  constructor(process: ChildProcess, onOverrun: (maxMemory: number) => void) {
    this.#process = process;
    this.#onOverrun = onOverrun;
  }

  get hasLoaded(): boolean {
    return this.#moduleSizes.size > 0;
  }

  /** Records the size of a child that has started and has loaded no module. */
  markBaseline(): void {
    this.#baseline = this.#read(0).own;
  }

  onReport(reported: OwnMemory): void {
    this.#portable?.onReport(reported);
  }

  markLoaded({ entry }: TaskModule, growth: number): void {
    this.#moduleSizes.set(entry, growth);
    if (this.#process.isSandboxed) this.#loadedSize ??= this.#read(0).own;
  }

  /**
   * Whether earlier jobs have left so much memory behind that the child should be replaced rather than run this task.
   */
  hasTooMuchLeftOver(module: TaskModule): boolean {
    const { maxMemory } = module.policy;
    const { own, ownPeak } = this.#read(pick(MAX_READING_AGES, maxMemory));
    if (!this.#portable && ownPeak > own + MB) this.#resetKernelPeak();
    // A sandbox's limit is never raised, so less may be left over in it.
    const share = this.#process.isSandboxed ? 1 / 4 : 1 / 2;
    if (maxMemory !== null) return this.#leftOver(module) > (maxMemory - this.#cleanSize(module)) * share;
    return own - this.#baseline - [...this.#moduleSizes.values()].reduce((sum, growth) => sum + growth, 0) > MAX_GROWTH;
  }

  /** Starts monitoring a batch. A trusted child's limit is raised by the memory that earlier jobs left in it. */
  begin(module: TaskModule): void {
    const { maxMemory } = module.policy;
    this.#maxMemory = maxMemory;
    this.#limit =
      (maxMemory ?? Infinity) + (this.#baseline > 0 && !this.#process.isSandboxed ? this.#leftOver(module) : 0);
    this.#peakBefore = this.#last.ownPeak;
    this.peak = this.#last.total;
    this.#beganAt = now();
    const portableDelay = maxMemory === null ? Infinity : PORTABLE_INTERVAL;
    this.#dueAt = this.#beganAt + (this.#portable ? portableDelay : pick(INTERVALS, maxMemory));
    this.#alarm.ringBy(this.#dueAt);
  }

  sample(): void {
    const { total, ownPeak } = this.#read(pick(MAX_READING_AGES, this.#maxMemory));
    this.peak = Math.max(this.peak, total, ownPeak > this.#peakBefore ? ownPeak : 0);
    if (this.#maxMemory !== null && this.peak > this.#limit) this.#onOverrun(this.#maxMemory);
  }

  /** Stops periodic sampling until the next batch. */
  pause(): void {
    this.#dueAt = Infinity;
  }

  stop(): void {
    this.pause();
    this.#alarm.stop();
  }

  #onAlarm(asOf: number): void {
    if (asOf >= this.#dueAt && this.#portable) return void this.#samplePortably(this.#portable);
    if (asOf >= this.#dueAt) {
      const began = now();
      this.sample();
      // With no limit to enforce, the longer a job runs the less often it is sampled.
      const byAge = this.#maxMemory === null ? (began - this.#beganAt) / 10 : 0;
      const interval = Math.max(pick(INTERVALS, this.#maxMemory), (now() - began) / MAX_TIME_SHARE, byAge);
      this.#dueAt = now() + Math.min(interval, pick(MAX_INTERVALS, this.#maxMemory));
    }
    this.#alarm.ringBy(this.#dueAt);
  }

  async #samplePortably(portable: PortableMemory): Promise<void> {
    const dueAt = this.#dueAt;
    const { pid } = this.#process;
    if (pid !== undefined) await portable.refresh(pid, this.#beganAt);
    // The batch has ended meanwhile, and any later one has set the alarm for itself.
    if (this.#dueAt !== dueAt) return;
    this.sample();
    this.#dueAt = now() + PORTABLE_INTERVAL;
    this.#alarm.ringBy(this.#dueAt);
  }

  #cleanSize({ entry }: TaskModule): number {
    return this.#loadedSize ?? this.#baseline + (this.#moduleSizes.get(entry) ?? 0);
  }

  #leftOver(module: TaskModule): number {
    return Math.max(this.#last.total - this.#cleanSize(module), 0);
  }

  #resetKernelPeak(): void {
    writeProc(this.#process.pid as number, 'clear_refs', 5);
    this.#read(0);
  }

  #read(maxAge: number): Reading {
    if (this.#portable) this.#last = this.#portable.latest;
    const { pid } = this.#process;
    if (this.#portable || pid === undefined || now() - this.#last.at < maxAge) return this.#last;
    const status = sizesOf(pid, 'status');
    const own = status('VmRSS') + status('VmSwap');
    const others = this.#process.subprocesses(maxAge * 2);
    const sizes = others.map((other) => privateSize(sizesOf(other, 'status')));
    let total = sizes.reduce((sum, size) => sum + size, own);
    // A forked process counts all its parent's pages as its own, so a high total is checked against proportional sizes.
    // Those are read twice, because a vfork briefly inflates them too.
    if (others.length > 0 && total > Math.min(this.#limit, Math.max(this.peak, own) * 1.25)) {
      // No sharing can make the total less than one process's size. That also holds if it exits before the slow reading.
      const least = Math.max(own, status('RssFile') + Math.max(...sizes));
      const proportional = () => status('RssFile') + proportionalSize([pid, ...others]);
      total = least > this.#limit ? least : Math.max(least, Math.min(total, proportional(), proportional()));
    }
    this.#last = { at: now(), own, ownPeak: status('VmHWM'), total };
    return this.#last;
  }
}

function pick([limited, unlimited]: number[], maxMemory: number | null): number {
  return (maxMemory === null ? unlimited : limited) as number;
}

/**
 * A subprocess's memory without its file-backed pages. Programs and libraries are shared by the whole machine, so only
 * Node's are counted.
 */
export function privateSize(status: (name: string) => number): number {
  return status('RssAnon') + status('RssShmem') + status('VmSwap');
}

/**
 * Sums the proportional set sizes (PSS), which split shared pages among their users. Exact but slow. A process whose
 * PSS is unreadable counts with its private size.
 */
export function proportionalSize(pids: ProcId[]): number {
  return pids.reduce<number>((sum, pid) => {
    const rollup = sizesOf(pid, 'smaps_rollup');
    return sum + (rollup('Pss_Anon') + rollup('Pss_Shmem') + rollup('SwapPss') || privateSize(sizesOf(pid, 'status')));
  }, 0);
}
