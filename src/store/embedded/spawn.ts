import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { plugNPlayFlags } from '../../installed/plug-n-play.ts';
import { DatabaseError, messageOf } from '../../job/errors/classes.ts';
import { LOG_FILE } from './files.ts';

const SERVER = fileURLToPath(new URL('main.js', import.meta.url));

/** Resolves once the new process listens, has found that another holds the lock, or has been killed. */
export async function spawnServer(folder: string): Promise<void> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const server = execa(process.execPath, [...plugNPlayFlags(), SERVER], {
    cwd: folder,
    // The application's preloads and debugger are not meant for a process that outlives it.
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
    throw new DatabaseError(`The embedded database in ${folder} did not start: ${readLog(folder)}`);
  }
  await sleep(100);
}

function readLog(folder: string): string {
  try {
    return readFileSync(join(folder, LOG_FILE), 'utf8').trim().slice(-2000);
  } catch (error) {
    return messageOf(error);
  }
}
