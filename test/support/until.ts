import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `read` gives something truthy, and returns it. */
export async function until<T>(what: string, read: () => T | Promise<T>, timeout = 45_000): Promise<NonNullable<T>> {
  for (const giveUpAt = Date.now() + timeout; Date.now() < giveUpAt; await sleep(10)) {
    const value = await read();
    if (value) return value;
  }
  throw new Error(`Gave up waiting until ${what}`);
}

/** A zombie is dead: it only waits for a parent to collect it. */
export function isAlive(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return process.platform !== 'linux' || !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
