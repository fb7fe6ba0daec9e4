import { mkdtempSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { UsageError } from '../../job/errors/classes.ts';
import { orElse } from '../../util/or-else.ts';

/**
 * Creates a temporary folder that only this user can enter. Falls back to /dev/shm, for containers with a read-only
 * disk.
 */
export function makeScratch(): string {
  for (const parent of [tmpdir(), '/dev/shm']) {
    const folder = orElse(() => mkdtempSync(join(parent, 'pg-runner-')), undefined);
    if (folder) return realpathSync(folder);
  }
  throw new UsageError(`No folder can be made in ${tmpdir()}. Set TMPDIR to one that is writable`);
}
