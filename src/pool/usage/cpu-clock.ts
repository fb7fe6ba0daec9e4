import { availableParallelism } from 'node:os';
import { now } from '../../util/clock.ts';
import { usageByPs } from '../memory/portable.ts';
import type { ChildProcess } from '../process/child-process.ts';
import { type ProcId, readProc, statOf } from '../process/proc.ts';

/** In milliseconds. /proc rounds each time down to a whole tick. */
const TICK = 10;
/** Its init and its Node. */
const SANDBOX_OWN_PROCESSES = 2;
const CORES = availableParallelism();

/** Counts the processor time of a child and its subprocesses, in milliseconds. */
export interface CpuClock {
  /** Counts from zero again. */
  reset(): void;
  /** The time used since `reset`. It never goes down, even once the child is gone. */
  read(): number;
}

/** Three counts, none of which can be much too high. Each finds time that the others miss. */
interface Counts {
  /** The living processes, with all that they have waited for. This misses a process that nobody here waits for. */
  living: number;
  /** Every process that was ever seen, as it was last seen. This misses one that lived between two readings. */
  seen: number;
  /** Node's main thread. Only this is finer than a tick. */
  mainThread: number;
}

/** Reads the kernel's counts from /proc. */
export class ProcCpuClock implements CpuClock {
  readonly #process: ChildProcess;
  /** The ticks of each living process when it was last read, by its id and start time. */
  #ticks = new Map<string, number>();
  #counts: Counts = { living: 0, seen: 0, mainThread: 0 };
  #zero = this.#counts;
  #resetAt = 0;
  #used = 0;

  constructor(process: ChildProcess) {
    this.#process = process;
  }

  reset(): void {
    // A sandbox has been stopped since its last job's reading. If it had no subprocesses to kill, that still holds, and
    // whatever it has managed to use in between is charged to this job.
    const isCurrent = this.#process.isSandboxed && this.#ticks.size === SANDBOX_OWN_PROCESSES;
    this.#zero = isCurrent ? this.#counts : this.#count();
    this.#resetAt = now();
    this.#used = 0;
  }

  read(): number {
    const { living, seen, mainThread } = this.#count();
    const zero = this.#zero;
    const exact = mainThread - zero.mainThread;
    const inTicks = Math.max(living - zero.living, seen - zero.seen);
    // A tick that happens to end during a quick job is not charged to it.
    const isQuick = (now() - this.#resetAt) * CORES < inTicks && inTicks <= TICK * 2;
    this.#used = Math.max(this.#used, exact, isQuick ? 0 : inTicks);
    return this.#used;
  }

  #count(): Counts {
    const { pid, init } = this.#process;
    if (pid === undefined) return this.#counts;
    const before = this.#ticks;
    const mainThread = Number.parseInt(readProc(pid, 'schedstat'), 10) / 1e6 || 0;
    let [living, reaped, seen] = [0, 0, this.#counts.seen];
    this.#ticks = new Map();
    // Parents come first, or a process that is waited for during this loop would count twice.
    const ids: ProcId[] = [...(init === undefined ? [] : [init]), pid, ...this.#process.subprocesses(TICK / 2)];
    for (const id of ids) {
      const stat = statOf(id);
      if (!stat) continue;
      const name = `${id} ${stat.startedAt}`;
      this.#ticks.set(name, stat.cpu);
      seen += (stat.cpu - (before.get(name) ?? 0)) * TICK;
      living += stat.cpu * TICK;
      reaped += stat.reapedCpu * TICK;
    }
    // User and system time are each rounded down, which on average loses one tick.
    this.#counts = { living: living + (reaped && reaped + TICK), seen, mainThread };
    return this.#counts;
  }
}

/** For a system without /proc. Each reading gives what the last run of `ps` has shown, and starts the next. */
export class PsCpuClock implements CpuClock {
  readonly #process: ChildProcess;
  /** Each process's time when it was last seen. Undefined until the first run after `reset`. */
  #times: Map<number, number> | undefined;
  #isRunning = false;
  #used = 0;

  constructor(process: ChildProcess) {
    this.#process = process;
  }

  reset(): void {
    this.#times = undefined;
    this.#used = 0;
    void this.#refresh();
  }

  read(): number {
    void this.#refresh();
    return this.#used;
  }

  async #refresh(): Promise<void> {
    const { pid } = this.#process;
    if (this.#isRunning || pid === undefined) return;
    this.#isRunning = true;
    const processes = Object.values((await usageByPs(pid)) ?? {}).filter(Boolean);
    const before = this.#times;
    this.#isRunning = false;
    if (processes.length === 0) return;
    this.#times = new Map(processes.map(({ pid, ctime }) => [pid, ctime]));
    if (before) for (const [pid, time] of this.#times) this.#used += Math.max(time - (before.get(pid) ?? 0), 0);
  }
}
