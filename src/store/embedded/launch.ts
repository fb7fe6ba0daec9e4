import { closeSync, mkdirSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { ClientConfig } from 'pg';
import { DatabaseError, messageOf } from '../../job/errors.ts';
import { LOG_FILE, SOCKET_FILE } from './files.ts';

const SERVER = fileURLToPath(new URL('main.js', import.meta.url));
const START_TIMEOUT = 120_000;
const LONGEST_SOCKET_PATH = 103;

/** A client's handle on the process that serves an embedded database. That process is started on demand. */
export class EmbeddedServer {
  readonly config: ClientConfig;
  readonly #folder: string;
  #descriptor: number | undefined;
  #launching: Promise<void> | undefined;

  constructor(folder: string) {
    this.#folder = folder;
    const host = Buffer.byteLength(join(folder, SOCKET_FILE)) <= LONGEST_SOCKET_PATH ? folder : this.#shortPath();
    this.config = { host, port: 5432, user: 'postgres', database: 'postgres', ssl: false };
  }

  /** Calls `connect` until it gets through, starting the server whenever nothing is listening. */
  async reach<T>(connect: () => Promise<T>): Promise<T> {
    const giveUpAt = Date.now() + START_TIMEOUT;
    for (;;) {
      try {
        return await connect();
      } catch (error) {
        if (!isAbsent(error) || Date.now() > giveUpAt) throw error;
      }
      this.#launching ??= this.#launch().finally(() => {
        this.#launching = undefined;
      });
      await this.#launching;
    }
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
  }

  /** Resolves once the new process listens, has found that another holds the lock, or has been killed. */
  async #launch(): Promise<void> {
    const { execa } = await import('execa');
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const server = execa(process.execPath, [SERVER], {
      cwd: this.#folder,
      env: { NODE_OPTIONS: '' },
      stdio: ['ignore', 'pipe', 'ignore'],
      detached: true,
      cleanup: false,
      reject: false,
    });
    const listening = new Promise<undefined>((resolve) => server.stdout.once('data', () => resolve(undefined)));
    const exit = await Promise.race([listening, server]);
    server.stdout.destroy();
    server.unref();
    if (!exit) return;
    if (exit.failed && !exit.isTerminated) {
      throw new DatabaseError(`The embedded database in ${this.#folder} did not start: ${this.#lastWords()}`);
    }
    await sleep(100);
  }

  #lastWords(): string {
    try {
      return readFileSync(join(this.#folder, LOG_FILE), 'utf8').trim().slice(-2000);
    } catch (error) {
      return messageOf(error);
    }
  }

  /** A socket's path is limited to about 100 bytes. Linux offers a short name for any open folder. */
  #shortPath(): string {
    if (process.platform !== 'linux') {
      throw new DatabaseError(`The path ${this.#folder} is too long for a socket. Move the project, or use a server`);
    }
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    this.#descriptor = openSync(this.#folder, 'r');
    return `/proc/self/fd/${this.#descriptor}`;
  }
}

/** Nothing listens, or the server left just as we arrived. */
function isAbsent(error: unknown): boolean {
  const { code } = error as { code?: string };
  return (
    ['ENOENT', 'ECONNREFUSED', 'ECONNRESET', 'EPIPE'].includes(code ?? '') ||
    messageOf(error) === 'Connection terminated unexpectedly'
  );
}
