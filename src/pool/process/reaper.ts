import { readFileSync } from 'node:fs';
import type { Writable } from 'node:stream';
import { execa } from 'execa';
import type { Logger } from 'pino';
import { removeFolder } from './remove-folder.ts';
import { makeScratch } from './scratch.ts';
import { ProcessTrees, type Tree } from './trees.ts';

/**
 * The reaper's code, bundled and passed with --eval. It needs no module loader, and no file that a deploy could delete.
 */
const SCRIPT = readFileSync(new URL('reaper-bundle.cjs', import.meta.url), 'utf8');
const FIRST_BACKOFF = 200;
const MAX_BACKOFF = 10_000;

/** Owns the worker's scratch folder and the reaper process, which cleans up however the worker exits. */
export class Reaper {
  readonly scratch = makeScratch();
  readonly processTrees = new ProcessTrees();
  /** Why the reaper process cannot start. Undefined while it runs. */
  problem: string | undefined;
  readonly #log: Logger | undefined;
  #process: { stdin: Writable; kill(signal: 'SIGKILL'): void; exited: Promise<void> };
  #restart: NodeJS.Timeout | undefined;
  #backoff = FIRST_BACKOFF;
  #closed = false;

  constructor(log?: Logger) {
    this.#log = log;
    this.#process = this.#spawn();
  }

  watch(tree: Tree): void {
    this.processTrees.trees.set(tree.pid, tree);
    this.#process.stdin.write(`${JSON.stringify(tree)}\n`);
  }

  forget(tree: Tree): void {
    this.processTrees.trees.delete(tree.pid);
    this.#process.stdin.write(`${tree.pid}\n`);
  }

  /** Call it once every child is gone. */
  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#restart);
    await removeFolder(this.scratch);
    this.#process.kill('SIGKILL');
    await this.#process.exited;
  }

  #spawn() {
    // Detached, so that a signal to the worker's whole group misses it.
    const subprocess = execa(process.execPath, ['--input-type=commonjs', '--eval', SCRIPT, this.scratch], {
      cwd: '/',
      env: { NODE_OPTIONS: '' },
      detached: true,
      cleanup: false,
      reject: false,
    });
    subprocess.stdout.once('data', () => this.#onRunning());
    const exited = subprocess.then(({ stdout, stderr, exitCode, signal, originalMessage }) => {
      if (this.#closed) return;
      if (!stdout)
        this.#onFailedStart(stderr.trim().slice(-1000) || originalMessage || `It ended with ${signal ?? exitCode}`);
      this.#restart = setTimeout(() => {
        this.#process = this.#spawn();
        for (const tree of this.processTrees.trees.values()) this.watch(tree);
      }, this.#backoff);
    });
    return { stdin: subprocess.stdin.on('error', () => {}), kill: subprocess.kill, exited };
  }

  #onRunning(): void {
    if (this.problem) this.#log?.info('The reaper runs again');
    this.problem = undefined;
    this.#backoff = FIRST_BACKOFF;
  }

  #onFailedStart(reason: string): void {
    if (reason !== this.problem)
      this.#log?.error('The reaper cannot run, so children would outlive this worker if it were killed. %s', reason);
    this.problem = reason;
    this.#backoff = Math.min(this.#backoff * 2, MAX_BACKOFF);
  }
}
