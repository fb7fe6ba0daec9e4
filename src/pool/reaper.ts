import type { Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { makeScratch, removeFolder } from './folders.ts';
import { Forest, type Tree } from './trees.ts';

const MAIN = fileURLToPath(new URL('reaper-main.js', import.meta.url));
const RESTART_DELAY = 200;

/** Owns a scratch folder, and a process that cleans up after this one however it ends. */
export class Reaper {
  readonly scratch = makeScratch();
  readonly forest = new Forest();
  #process: { stdin: Writable; kill(signal: 'SIGKILL'): void; exited: Promise<void> };
  #restart: NodeJS.Timeout | undefined;
  #closed = false;

  constructor() {
    this.#process = this.#spawn();
  }

  watch(tree: Tree): void {
    this.forest.trees.set(tree.pid, tree);
    this.#process.stdin.write(`${JSON.stringify(tree)}\n`);
  }

  forget(tree: Tree): void {
    this.forest.trees.delete(tree.pid);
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
    const subprocess = execa(process.execPath, [MAIN, this.scratch], {
      env: { NODE_OPTIONS: '' },
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
      cleanup: false,
      reject: false,
    });
    const exited = subprocess.then(() => {
      if (this.#closed) return;
      this.#restart = setTimeout(() => {
        this.#process = this.#spawn();
        for (const tree of this.forest.trees.values()) this.watch(tree);
      }, RESTART_DELAY);
    });
    return { stdin: subprocess.stdin.on('error', () => {}), kill: subprocess.kill, exited };
  }
}
