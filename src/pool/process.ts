import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { Duplex, Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { FrameReader, ORDERS_FD, type Printed, REPORTS_FD } from '../child/protocol.ts';
import { nextTurn } from '../job/clock.ts';
import { messageOf } from '../job/errors.ts';
import { removeFolder } from './folders.ts';
import { killTree, MARK_VARIABLE, type Tree, treeOf } from './kill-tree.ts';
import type { ChildSetup } from './work.ts';

const MAIN = fileURLToPath(new URL('../child/main.js', import.meta.url));
/** How long to read on after the exit, from a pipe that some escaped process holds open. */
const LAST_WORDS_TIMEOUT = 250;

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
  readonly pid: number | undefined;
  readonly folder: string;
  /** Resolves when every process of it is dead, everything it wrote has been read, and its folder is removed. */
  readonly gone: Promise<Exit>;
  readonly #orders: Duplex | undefined;
  readonly #tree: Tree | undefined;
  #killed: Promise<unknown> | undefined;
  #offence: string | undefined;

  constructor({ reaper, env }: ChildSetup, listener: ProcessListener) {
    const mark = randomUUID();
    this.folder = join(reaper.scratch, mark);
    // Its own session keeps a terminal's Ctrl-C from it, and gathers what it starts. Node's flags are not passed on.
    const subprocess = execa(process.execPath, [MAIN, this.folder], {
      env: { ...env, [MARK_VARIABLE]: mark },
      stdio: ['ignore', 'pipe', 'pipe', 'pipe', 'pipe'],
      detached: true,
      buffer: false,
      cleanup: false,
      reject: false,
    });
    this.pid = subprocess.pid;
    if (this.pid === undefined) {
      this.gone = subprocess.then(({ originalMessage }) => ({ how: `could not be started: ${originalMessage}` }));
      return;
    }
    const tree = treeOf(this.pid, mark);
    const pipes = subprocess.stdio as unknown as Duplex[];
    const outputs = [pipes[REPORTS_FD] as Duplex, subprocess.stdout, subprocess.stderr] as const;
    this.#tree = tree;
    this.#orders = pipes[ORDERS_FD]?.on('error', () => {});
    reaper.watch(tree);
    this.#read(outputs, listener);
    // Not 'close', which a subprocess that inherited stdout would hold up.
    this.gone = new Promise<[number | null, string | null]>((resolve) => {
      subprocess.once('exit', (...status) => resolve(status));
    }).then(async ([exitCode, signal]) => {
      this.kill();
      await this.#killed;
      reaper.forget(tree);
      await this.#cleanUp(outputs);
      if (this.#offence) return { how: `broke the protocol (${this.#offence}) and was killed` };
      return signal
        ? { signal, how: `was killed by ${signal}` }
        : { exitCode: exitCode ?? 0, how: `exited with code ${exitCode}` };
    });
  }

  send(frames: string): void {
    this.#orders?.write(frames);
  }

  kill(): void {
    if (this.#tree) this.#killed ??= killTree(this.#tree);
  }

  #read([reports, stdout, stderr]: readonly [Readable, Readable, Readable], listener: ProcessListener): void {
    const reader = new FrameReader();
    reports.setEncoding('utf8').on('data', (chunk: string) => {
      if (this.#offence) return;
      try {
        for (const frame of reader.push(chunk)) listener.onFrame(frame);
      } catch (error) {
        this.#offence = messageOf(error).slice(0, 200);
        this.kill();
      }
    });
    stdout.setEncoding('utf8').on('data', (text: string) => listener.onRawOutput('stdout', text));
    stderr.setEncoding('utf8').on('data', (text: string) => listener.onRawOutput('stderr', text));
  }

  async #cleanUp(outputs: readonly Readable[]): Promise<void> {
    const read = Promise.allSettled(outputs.map((output) => finished(output, { writable: false })));
    await Promise.race([read, sleep(LAST_WORDS_TIMEOUT, undefined, { ref: false }).then(nextTurn)]);
    for (const pipe of [...outputs, this.#orders]) pipe?.destroy();
    await removeFolder(this.folder);
  }
}
