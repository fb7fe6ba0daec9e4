import { availableParallelism, getPriority, setPriority } from 'node:os';
import { orElse } from '../../util/or-else.ts';
import type { ChildProcess } from '../process/child-process.ts';
import { listPids, statOf, writeProc } from '../process/proc.ts';

/** Linux gives a thread this many times the processor of one whose nice value is one higher. */
const WEIGHT_PER_STEP = 1.25;
const MAX_NICE = 19;
/** Threads must be busy in this many checks in a row, so that a garbage collection does not count. */
const CHECKS = 3;
const CORES = availableParallelism();

/** By how much to raise the nice value of `busy` threads, so that together they weigh as much as `fair` threads. */
export function niceFor(busy: number, fair: number): number {
  return busy > fair ? Math.round(Math.log(busy / fair) / Math.log(WEIGHT_PER_STEP)) : 0;
}

/**
 * The kernel shares the processor out by thread or by session, so a child could take any share by starting more. This
 * lowers their priority instead, which costs them nothing while cores are free. A sandbox gets the share of one thread.
 * A trusted task's subprocesses get that of one thread for each core.
 */
export class FairShare {
  /** How far the priority has been lowered. It takes special rights to raise it again. */
  loweredBy = 0;
  readonly #process: ChildProcess;
  #counts: number[] = [];

  constructor(process: ChildProcess) {
    this.#process = process;
  }

  /** Forgets the last job. A trusted child's next job starts other subprocesses, at the full priority. */
  reset(): void {
    if (this.#counts.length > 0) this.#counts = [];
    if (!this.#process.isSandboxed) this.loweredBy = 0;
  }

  check(maxAge: number): void {
    const { pid, isSandboxed } = this.#process;
    if (pid === undefined) return;
    const others = this.#process.subprocesses(maxAge).length > 0 ? this.#process.otherPids(maxAge) : [];
    const pids = isSandboxed ? [pid, ...others] : others;
    const threads = pids.flatMap((each) => listPids(each).map((thread) => ({ pid: each, thread })));
    const busy = threads.filter((each) => statOf(`${each.pid}/task/${each.thread}`)?.runnable).length;
    this.#counts = [...this.#counts, busy].slice(-CHECKS);
    if (this.#counts.length < CHECKS) return;
    this.loweredBy = Math.max(this.loweredBy, niceFor(Math.min(...this.#counts), isSandboxed ? 1 : CORES));
    if (this.loweredBy === 0) return;
    const nice = Math.min(getPriority() + this.loweredBy, MAX_NICE);
    for (const { thread } of threads) orElse(() => getPriority(thread) < nice && setPriority(thread, nice), false);
    // Where the kernel groups by session, a thread's nice value counts only within its own. A sandbox can start none.
    if (isSandboxed) return;
    for (const leader of pids) if (statOf(leader)?.session === leader) writeProc(leader, 'autogroup', nice);
  }
}
