import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { linkSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';

/**
 * Takes a lock that lasts until this process ends, however it ends. False if a live process has it.
 *
 * The lock is a listening socket, since the kernel closes that on death and Node has no flock. Holders are numbered,
 * and the highest number rules. Nobody ever replaces a dead holder's file, which two contenders could both do: the
 * next number is taken by `link`, which only one can win.
 */
export async function takeLock(folder: string): Promise<boolean> {
  mkdirSync(folder, { recursive: true });
  const candidate = join(folder, `new-${randomUUID()}`);
  const socket = createServer((connection) => connection.destroy()).unref();
  await once(socket.listen(candidate), 'listening');

  const last = highest(folder);
  const mine = last + 1;
  // Someone slow may win a number that was used and swept long ago, so look again after winning.
  const won =
    !(await isAlive(join(folder, `${last}`))) && link(candidate, join(folder, `${mine}`)) && highest(folder) === mine;
  if (!won) {
    socket.close();
    return false;
  }
  for (const name of readdirSync(folder)) if (name !== `${mine}`) rmSync(join(folder, name), { force: true });
  return true;
}

function highest(folder: string): number {
  return Math.max(0, ...readdirSync(folder).map(Number).filter(Number.isInteger));
}

async function isAlive(path: string): Promise<boolean> {
  const probe = connect(path);
  try {
    await once(probe, 'connect');
    return true;
  } catch (error) {
    return !['ECONNREFUSED', 'ENOENT'].includes((error as NodeJS.ErrnoException).code ?? '');
  } finally {
    probe.destroy();
  }
}

function link(from: string, to: string): boolean {
  try {
    linkSync(from, to);
    return true;
  } catch (error) {
    // ENOENT: the winner has swept our candidate away.
    if (['EEXIST', 'ENOENT'].includes((error as NodeJS.ErrnoException).code ?? '')) return false;
    throw error;
  }
}
