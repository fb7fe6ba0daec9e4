import { closeSync, mkdirSync, openSync } from 'node:fs';
import { join } from 'node:path';
import type { ClientConfig } from 'pg';
import { importInstalled } from '../../installed/package.ts';
import { DatabaseError, messageOf, UsageError } from '../../job/errors/classes.ts';
import { SOCKET_FILE } from './files.ts';

const START_TIMEOUT = 120_000;
const LONGEST_SOCKET_PATH = 103;

/** A client's handle on the process that serves an embedded database. That process is started on demand. */
export class EmbeddedServer {
  readonly config: ClientConfig;
  readonly #folder: string;
  #descriptor: number | undefined;
  #launching: Promise<void> | undefined;

  constructor(folder: string) {
    if (process.platform === 'win32') {
      throw new UsageError(
        'The embedded database needs Unix sockets, so it cannot run on Windows. ' +
          'Run this in WSL, or set DATABASE_URL to a Postgres server',
      );
    }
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

  async #launch(): Promise<void> {
    const { spawnServer } = await importInstalled<typeof import('./spawn.ts')>(
      'store/embedded/spawn.js',
      'The embedded database',
    );
    await spawnServer(this.#folder);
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
