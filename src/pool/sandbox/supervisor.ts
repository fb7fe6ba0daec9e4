import { setTimeout as sleep } from 'node:timers/promises';
import { describeFailure } from '../../job/errors/capture.ts';
import { OutOfMemoryError } from '../../job/errors/classes.ts';
import type { Failure } from '../../job/rules/decide.ts';
import { Alarm, now } from '../../util/clock.ts';
import { orElse } from '../../util/or-else.ts';
import type { Child } from '../child.ts';
import { readProc, statOf } from '../process/proc.ts';
import { ProcCpuClock } from '../usage/cpu-clock.ts';
import { OwnFolders } from './own-folders.ts';
import type { Sandbox } from './sandbox.ts';

// In milliseconds.
const INTERVALS = { busy: 20, spare: 250, frozen: 250 };
/** The processor time that a sandbox may use while it has no job. */
const MAX_IDLE_CPU = { spare: 1000, frozen: 20 };
/** How long a sandbox may take to start a job and to become idle after it, together. */
const HANDOVER_TIME = 5000;
/** How long the subprocesses that a job has left may take to die. */
const KILL_TIMEOUT = 500;

/** The kernel holds buffers for each, which no process's size shows. */
const MAX_SOCKETS = 512;

/**
 * Watches what `Child` does not: a sandbox's files and sockets, and all that it does while it has no job, when no
 * timeout would stop it. It also puts a reused sandbox to rest between jobs.
 */
export class SandboxSupervisor {
  readonly #child: Child;
  readonly #sandbox: Sandbox;
  readonly #alarm = new Alarm((asOf) => this.#onAlarm(asOf));
  /** `busy` while it loads its module or runs a job, `spare` until its first job, and `frozen` between jobs. */
  #state: keyof typeof INTERVALS = 'busy';
  #checkAt = Infinity;
  /** A job's timeout runs only between frames that the sandbox sends, so one that holds them back is killed then. */
  #idleBy = Infinity;
  #folders: OwnFolders | undefined;
  #idleClock: ProcCpuClock | undefined;

  constructor(child: Child, sandbox: Sandbox) {
    this.#child = child;
    this.#sandbox = sandbox;
    this.#enter('busy');
    void child.gone.then(() => this.#alarm.stop());
  }

  /** Throws if they cannot be opened. No job may run then, since its limits could not be enforced. */
  get folders(): OwnFolders {
    this.#folders ??= new OwnFolders(this.#child.process.init as number, this.#sandbox);
    return this.#folders;
  }

  markSpare(): void {
    this.#enter('spare');
  }

  /** Call it just before the sandbox is sent a job, with the milliseconds that the job may take, its grace included. */
  wake(timeAllowed: number): void {
    void this.folders;
    if (this.#state === 'frozen') {
      this.#child.process.renewList();
      this.#signal('SIGCONT');
    }
    this.#enter('busy');
    this.#idleBy = now() + timeAllowed + HANDOVER_TIME;
  }

  /** Stops Node, and kills all else. Resolves to false if something lives on. */
  async freeze(): Promise<boolean> {
    const { process: own } = this.#child;
    this.#signal('SIGSTOP');
    this.#enter('frozen');
    // The dead stay listed until Node, once it runs again, has waited for them.
    for (const giveUpAt = now() + KILL_TIMEOUT; own.subprocesses(0).some((id) => statOf(id)?.dead === false); ) {
      if (now() > giveUpAt) return false;
      own.killSubprocesses();
      await sleep(1);
      // A subprocess may have continued it.
      this.#signal('SIGSTOP');
    }
    return true;
  }

  /** Gives the failure for a folder that holds too many files. */
  checkFiles(): Failure | undefined {
    const full = this.#folders?.count();
    if (!full) return undefined;
    const count = full.maxFiles.toLocaleString('en');
    return kernelMemoryFailure(`made over ${count} files in ${full.at}, which is one for each 4 KB of its size,`);
  }

  close(): void {
    this.#alarm.stop();
    this.#folders?.close();
  }

  #enter(state: keyof typeof INTERVALS): void {
    this.#state = state;
    this.#idleBy = Infinity;
    this.#idleClock = undefined;
    this.#setAlarm();
  }

  #setAlarm(): void {
    this.#checkAt = now() + INTERVALS[this.#state];
    this.#alarm.ringBy(this.#checkAt);
  }

  #onAlarm(asOf: number): void {
    if (asOf < this.#checkAt) return this.#alarm.ringBy(this.#checkAt);
    this.#setAlarm();
    if (this.#child.process.init === undefined) return;
    if (asOf > this.#idleBy && !this.#child.isLeaving) return this.#child.kill();
    if (this.#state !== 'frozen') {
      orElse(() => this.folders, undefined);
      const failure = this.checkFiles() ?? this.#checkSockets();
      if (failure) return this.#child.kill(failure);
    }
    if (this.#state !== 'busy' && this.#isActive(this.#state)) this.#child.kill();
  }

  #checkSockets(): Failure | undefined {
    // On the machine's own network, this would count the machine's sockets.
    if (this.#sandbox.network === true) return undefined;
    const used = Number(/^sockets: used (\d+)/.exec(readProc(this.#child.process.init as number, 'net/sockstat'))?.[1]);
    // Each subprocess of Node has a pair of sockets for each of its three streams.
    const most = MAX_SOCKETS + this.#sandbox.maxProcesses * 6;
    return used > most ? kernelMemoryFailure(`opened over ${most.toLocaleString('en')} sockets`) : undefined;
  }

  /** Whether an idle sandbox does more than it may. Native code can arrange to be continued, as by a POSIX timer. */
  #isActive(state: keyof typeof MAX_IDLE_CPU): boolean {
    const { process: own, memory } = this.#child;
    if (state === 'spare') memory.sample();
    if (this.#idleClock) return this.#idleClock.read() > MAX_IDLE_CPU[state];
    this.#idleClock = new ProcCpuClock(own);
    this.#idleClock.reset();
    return state === 'frozen' && statOf(own.pid as number)?.stopped === false;
  }

  #signal(signal: 'SIGSTOP' | 'SIGCONT'): void {
    orElse(() => process.kill(this.#child.process.pid as number, signal), false);
  }
}

function kernelMemoryFailure(what: string): Failure {
  return { cause: 'memory', error: describeFailure(OutOfMemoryError.name, `The task ${what} and was killed`) };
}
