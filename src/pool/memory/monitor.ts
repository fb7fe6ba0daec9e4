import { READS_PROC } from '../../child/own-memory.ts';
import type { OwnMemory } from '../../child/protocol.ts';
import { MB } from '../../job/options/size.ts';
import { Alarm, now } from '../../util/clock.ts';
import type { ChildProcess } from '../process/child-process.ts';
import { sizesOf, writeProc } from '../process/proc.ts';
import type { TaskModule } from '../types.ts';
import { PortableMemory, type Reading } from './portable.ts';

/** What a child without a limit may gain, beyond its modules, before it is replaced. */
const MOST_GROWTH = 256 * MB;

// In milliseconds. The first of each pair is with a limit, and the second without.

/** Between samples of a running job: at first, and at most. */
const INTERVALS = [10, 50];
const LONGEST_INTERVALS = [100, 1000];
/** A reading this young stands for a new one, so that quick jobs do not each pay for one. */
const STILL_GOOD = [2, 25];
/** Of the worker's time, for one child. */
const SHARE = 0.05;
/** Between samples without /proc, where each one starts `ps` twice. */
const PORTABLE_INTERVAL = 100;

/** Follows the memory of one child and its subprocesses, and tells a job's own from what earlier ones left there. */
export class MemoryMonitor {
  /** Since `begin`. Zero where memory cannot be read. */
  peak = 0;
  readonly #process: ChildProcess;
  readonly #onOverrun: (maxMemory: number) => void;
  readonly #alarm = new Alarm((asOf) => this.#onAlarm(asOf));
  readonly #portable = READS_PROC ? undefined : new PortableMemory();
  /** By module, what loading it took. */
  readonly #loads = new Map<string, number>();
  #last: Reading = { at: -Infinity, own: 0, ownPeak: 0, total: 0 };
  #bare = 0;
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
    return this.#loads.size > 0;
  }

  /** The child has started, and has loaded nothing. */
  markBare(): void {
    this.#bare = this.#read(0).own;
  }

  hear(reported: OwnMemory): void {
    this.#portable?.hear(reported);
  }

  markLoaded({ entry }: TaskModule, growth: number): void {
    this.#loads.set(entry, growth);
  }

  /** Whether earlier jobs have left too much for it to run this task again, or now. */
  isOutgrown(module: TaskModule): boolean {
    const { maxMemory } = module.policy;
    const { own, ownPeak } = this.#read(pick(STILL_GOOD, maxMemory));
    if (!this.#portable && ownPeak > own + MB) this.#resetKernelPeak();
    if (maxMemory !== null) return this.#inherited(module) > (maxMemory - this.#clean(module)) / 2;
    return own - this.#bare - [...this.#loads.values()].reduce((sum, growth) => sum + growth, 0) > MOST_GROWTH;
  }

  /** Starts on a batch. The limit is raised by what others have left in the child. */
  begin(module: TaskModule): void {
    const { maxMemory } = module.policy;
    this.#maxMemory = maxMemory;
    this.#limit = (maxMemory ?? Infinity) + (this.#bare > 0 ? this.#inherited(module) : 0);
    this.#peakBefore = this.#last.ownPeak;
    this.peak = this.#last.total;
    this.#beganAt = now();
    const portableDelay = maxMemory === null ? Infinity : PORTABLE_INTERVAL;
    this.#dueAt = this.#beganAt + (this.#portable ? portableDelay : pick(INTERVALS, maxMemory));
    this.#alarm.ringBy(this.#dueAt);
  }

  sample(): void {
    const { total, ownPeak } = this.#read(pick(STILL_GOOD, this.#maxMemory));
    this.peak = Math.max(this.peak, total, ownPeak > this.#peakBefore ? ownPeak : 0);
    if (this.#maxMemory !== null && this.peak > this.#limit) this.#onOverrun(this.#maxMemory);
  }

  /** Takes no more samples by itself until the next batch. */
  rest(): void {
    this.#dueAt = Infinity;
  }

  stop(): void {
    this.rest();
    this.#alarm.stop();
  }

  #onAlarm(asOf: number): void {
    if (asOf >= this.#dueAt && this.#portable) return void this.#samplePortably(this.#portable);
    if (asOf >= this.#dueAt) {
      const began = now();
      this.sample();
      // With no limit to enforce, the longer a job runs the less often it is looked at.
      const byAge = this.#maxMemory === null ? (began - this.#beganAt) / 10 : 0;
      const interval = Math.max(pick(INTERVALS, this.#maxMemory), (now() - began) / SHARE, byAge);
      this.#dueAt = now() + Math.min(interval, pick(LONGEST_INTERVALS, this.#maxMemory));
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

  #clean({ entry }: TaskModule): number {
    return this.#bare + (this.#loads.get(entry) ?? 0);
  }

  #inherited(module: TaskModule): number {
    return Math.max(this.#last.total - this.#clean(module), 0);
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
    const others = this.#process.otherPids(maxAge * 2);
    let total = others.reduce((sum, other) => sum + privateSize(sizesOf(other, 'status')), own);
    // A fork shows all its parent's pages as its own, and a vfork does so however they are counted, for a moment.
    if (others.length > 0 && total > Math.min(this.#limit, Math.max(this.peak, own) * 1.25)) {
      total = Math.min(total, status('RssFile') + Math.min(sharesOf([pid, ...others]), sharesOf([pid, ...others])));
    }
    this.#last = { at: now(), own, ownPeak: status('VmHWM'), total };
    return this.#last;
  }
}

function pick([limited, unlimited]: number[], maxMemory: number | null): number {
  return (maxMemory === null ? unlimited : limited) as number;
}

/** The pages of programs and libraries are the machine's, and count only once, for Node. */
function privateSize(status: (name: string) => number): number {
  return status('RssAnon') + status('RssShmem') + status('VmSwap');
}

/** Exact, with shared pages split among those that share them, but slow. A process may refuse to tell. */
function sharesOf(pids: number[]): number {
  return pids.reduce((sum, pid) => {
    const rollup = sizesOf(pid, 'smaps_rollup');
    return sum + (rollup('Pss_Anon') + rollup('Pss_Shmem') + rollup('SwapPss') || privateSize(sizesOf(pid, 'status')));
  }, 0);
}
