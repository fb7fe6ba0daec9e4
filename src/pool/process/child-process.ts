import { randomInt } from 'node:crypto';
import { existsSync } from 'node:fs';
import type { Server } from 'node:net';
import { constants } from 'node:os';
import { join } from 'node:path';
import type { Duplex, Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { COMMANDS_FD, FrameReader, type Printed, REPORTS_FD } from '../../child/protocol.ts';
import { messageOf } from '../../job/errors/classes.ts';
import { nextTurn, now } from '../../util/clock.ts';
import { orElse } from '../../util/or-else.ts';
import { checkSandboxFrame } from '../sandbox/check-frame.ts';
import { findSwappedMount, sandboxLaunch } from '../sandbox/launch.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { Throttle } from '../sandbox/throttle.ts';
import type { ChildSetup } from '../types.ts';
import { trustedLaunch } from './launch.ts';
import { type ProcId, pidsIn, statOf, writeProc } from './proc.ts';
import { removeFolder } from './remove-folder.ts';
import { type Member, type ProcessTrees, type Tree, treeOf } from './trees.ts';

/** How long to keep reading after the child exits, if an escaped subprocess holds one of its pipes open. */
const PIPE_DRAIN_TIMEOUT = 250;
/** The smallest tag. A tag is also set as the child's RSS limit, so it must be far above any real limit. */
const MIN_TAG = 2 ** 52;
/** Node's pid as its sandbox sees it. The only lower one is init. */
const NODE_IN_SANDBOX = 2;
const SIGNALS = Object.entries(constants.signals);

export interface Exit {
  signal?: string;
  exitCode?: number;
  /** Completes "The child …". */
  how: string;
}

export interface ProcessListener {
  /** If this throws, the frame was not valid and the child is killed. */
  onFrame(frame: string): void;
  /** What native code and subprocesses write straight to the descriptors. */
  onRawOutput(stream: Printed['stream'], text: string): void;
}

/** One child process and whatever it starts. */
export class ChildProcess {
  readonly folder: string;
  readonly isSandboxed: boolean;
  /**
   * Resolves when the child and its subprocesses are dead, all their output has been read, and the child's folder is
   * removed.
   */
  readonly gone: Promise<Exit>;
  /**
   * For a sandbox with an allowed network: the socket that listens inside it, for the proxy to serve. The channel that it
   * came by is closed by then. Send the child no module before that, since Node trusts what comes over such a channel.
   */
  readonly listener: Promise<Server> | undefined;
  readonly #processTrees: ProcessTrees;
  readonly #commands: Duplex | undefined;
  readonly #tree: Tree | undefined;
  #pid: number | undefined;
  /** The pid of a sandbox's init process. */
  #init: number | undefined;
  #listed = { at: -Infinity, subprocesses: [] as ProcId[] };
  #killed: Promise<unknown> | undefined;
  #hasExited = false;
  #protocolError: string | undefined;

  constructor(setup: ChildSetup, sandbox: Sandbox | undefined, listener: ProcessListener) {
    const { reaper } = setup;
    const tag = `${MIN_TAG + randomInt(2 ** 47)}`;
    this.folder = join(reaper.scratch, tag);
    this.#processTrees = reaper.processTrees;
    this.isSandboxed = sandbox !== undefined;
    const swapped = sandbox && findSwappedMount(sandbox);
    if (swapped) {
      this.gone = Promise.resolve({ how: `could not be started: ${swapped} has gone, or has become a link` });
      return;
    }
    const { command, cwd, env, inputs, sendsListener } = sandbox
      ? sandboxLaunch(setup, sandbox)
      : trustedLaunch(setup, tag, this.folder);
    // `detached` gives the child its own session, which shields it from a terminal's Ctrl-C and groups its
    // subprocesses.
    const subprocess = execa(command[0] as string, command.slice(1), {
      cwd,
      env,
      extendEnv: false,
      stdio: ['ignore', 'pipe', 'pipe', 'pipe', 'pipe', ...inputs.map(() => 'pipe' as const)],
      ipc: sendsListener ?? false,
      serialization: 'json',
      detached: true,
      buffer: false,
      cleanup: false,
      reject: false,
    });
    if (subprocess.pid === undefined) {
      this.gone = subprocess.then(({ originalMessage }) => ({ how: `could not be started: ${originalMessage}` }));
      return;
    }
    const tree = treeOf(subprocess.pid, tag);
    const pipes = subprocess.stdio as unknown as Duplex[];
    const outputs = [pipes[REPORTS_FD] as Duplex, subprocess.stdout, subprocess.stderr] as const;
    const throttle = sandbox && new Throttle(outputs);
    this.#tree = tree;
    this.#commands = pipes[COMMANDS_FD]?.on('error', () => {});
    reaper.watch(tree);
    for (const [i, bytes] of inputs.entries()) pipes[REPORTS_FD + 1 + i]?.on('error', () => {}).end(bytes);
    // When the machine runs out of memory, the kernel must pick a child and not the worker.
    if (!sandbox) writeProc(tree.pid, 'oom_score_adj', 1000);
    this.#read(outputs, listener, throttle);
    if (sendsListener)
      this.listener = new Promise((resolve) => {
        subprocess.once('message', (_message, server) => {
          subprocess.once('disconnect', () => resolve(server as Server)).disconnect();
        });
      });
    // Not 'close', which a subprocess that inherited stdout would hold up.
    this.gone = new Promise<[number | null, string | null]>((resolve) => {
      subprocess.once('exit', (...status) => resolve(status));
    }).then(async ([exitCode, signal]) => {
      // The kernel lets a sandbox's init go only once all its other processes have gone.
      if (this.#init === undefined || statOf(this.#init)) this.#killTree();
      this.#hasExited = true;
      await this.#killed;
      reaper.forget(tree);
      throttle?.release();
      await this.#cleanUp(outputs);
      return this.#exitOf(exitCode ?? 0, signal);
    });
  }

  /** The pid of the child's Node process. It is known from the first frame on. */
  get pid(): number | undefined {
    return this.#pid;
  }

  /** The pids of the tree's other processes, from a scan at most `maxAge` milliseconds old. */
  otherPids(maxAge: number): number[] {
    return this.#tree ? this.#processTrees.pidsOf(this.#tree, maxAge).filter((pid) => pid !== this.#pid) : [];
  }

  /** The pid of a sandbox's init process, which waits for its orphans. It is known from the first frame on. */
  get init(): number | undefined {
    return this.#init;
  }

  /**
   * The processes that the task has started, from a list at most `maxAge` milliseconds old. A sandbox's are read from
   * its own /proc, which is quicker than a scan of the machine's, and misses none.
   */
  subprocesses(maxAge: number): ProcId[] {
    if (!this.isSandboxed) return this.otherPids(maxAge);
    if (this.#init !== undefined && now() - this.#listed.at >= maxAge) {
      const folder = `${this.#init}/root/proc`;
      const pids = pidsIn(`/proc/${folder}`).filter((pid) => pid > NODE_IN_SANDBOX);
      this.#listed = { at: now(), subprocesses: pids.map((pid) => `${folder}/${pid}`) };
    }
    return this.#listed.subprocesses;
  }

  /** The sandbox has been stopped since its subprocesses were last listed, so that list is still current. */
  renewList(): void {
    this.#listed.at = now();
  }

  /** Every process that is alive, oldest first. */
  get members(): Member[] {
    return this.#tree ? this.#processTrees.membersOf(this.#tree) : [];
  }

  send(frames: string): void {
    this.#commands?.write(frames);
  }

  /** Sends SIGINT, which makes Node print its JavaScript stack and exit. */
  interrupt(): void {
    const pid = this.#pid;
    // Listing the members also records the child's subprocesses, so that they can be found after it has exited.
    const isAlive = process.platform !== 'linux' || this.members.some((member) => member.pid === pid);
    if (pid !== undefined && isAlive) orElse(() => process.kill(pid, 'SIGINT'), false);
  }

  /** Sends SIGKILL to all that a sandbox's task has started. */
  killSubprocesses(): void {
    const spared = [this.#tree?.pid, this.#init, this.#pid];
    for (const { pid } of this.members) if (!spared.includes(pid)) orElse(() => process.kill(pid, 'SIGKILL'), false);
  }

  kill(): void {
    const init = this.#init;
    if (this.#hasExited) return;
    // A sandbox dies with its init, and bubblewrap then exits. That saves scans of the machine's processes.
    if (init === undefined || !orElse(() => process.kill(init, 'SIGKILL'), false)) this.#killTree();
  }

  #killTree(): void {
    if (this.#tree) this.#killed ??= this.#processTrees.kill(this.#tree);
  }

  #read(
    [reports, stdout, stderr]: readonly [Readable, Readable, Readable],
    listener: ProcessListener,
    throttle: Throttle | undefined,
  ): void {
    const reader = new FrameReader();
    const read = (stream: Readable, take: (text: string) => void) =>
      stream.setEncoding('utf8').on('data', (text: string) => {
        const since = throttle ? now() : 0;
        take(text);
        throttle?.charge(since);
      });
    read(reports, (chunk) => {
      if (this.#protocolError) return;
      this.#pid ??= this.#findNode();
      try {
        for (const frame of reader.push(chunk)) {
          if (this.isSandboxed) checkSandboxFrame(frame);
          listener.onFrame(frame);
        }
      } catch (error) {
        this.#protocolError = messageOf(error).slice(0, 200);
        this.kill();
      }
    });
    read(stdout, (text) => listener.onRawOutput('stdout', text));
    read(stderr, (text) => listener.onRawOutput('stderr', text));
  }

  /** Finds the pid of Node. In a sandbox it is bubblewrap's grandchild, below the sandbox's init process. */
  #findNode(): number | undefined {
    if (!this.isSandboxed) return this.#tree?.pid;
    const { members } = this;
    const firstBelow = (pid: number | undefined) => members.find(({ parent }) => parent === pid)?.pid;
    this.#init = firstBelow(this.#tree?.pid);
    return firstBelow(this.#init);
  }

  #exitOf(exitCode: number, killedBy: string | null): Exit {
    if (this.#protocolError) return { how: `broke the protocol (${this.#protocolError}) and was killed` };
    // bubblewrap reports a signal as a shell does.
    const signal =
      killedBy ?? (this.isSandboxed ? SIGNALS.find(([, number]) => number === exitCode - 128)?.[0] : undefined);
    return signal ? { signal, how: `was killed by ${signal}` } : { exitCode, how: `exited with code ${exitCode}` };
  }

  async #cleanUp(outputs: readonly Readable[]): Promise<void> {
    const read = Promise.allSettled(outputs.map((output) => finished(output, { writable: false })));
    await Promise.race([read, sleep(PIPE_DRAIN_TIMEOUT, undefined, { ref: false }).then(nextTurn)]);
    for (const pipe of [...outputs, this.#commands]) pipe?.destroy();
    if (existsSync(this.folder)) await removeFolder(this.folder);
  }
}

let lastTurn = Promise.resolve();

/**
 * Spawning blocks the worker until the new process gets a core. So spawns wait their turn, and timers can fire between
 * them.
 */
export function turnToSpawn(): Promise<void> {
  lastTurn = lastTurn.then(nextTurn).then(nextTurn);
  return lastTurn;
}
