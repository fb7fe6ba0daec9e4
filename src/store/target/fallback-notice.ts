import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { DATA_FOLDER } from '../embedded/files.ts';

/** A worker opens several pools at once, and only the first should speak. */
const seen = new Set<string>();

/** Says that an embedded database is about to be created, since a forgotten `DATABASE_URL` looks just the same. */
export function announceIfNew(folder: string): void {
  if (seen.has(folder)) return;
  seen.add(folder);
  if (existsSync(join(folder, DATA_FOLDER))) return;
  process.stderr.write(
    `pg-runner: nothing names a Postgres server, so an embedded database is being created in ${folder}. ` +
      'Set DATABASE_URL to use a server\n',
  );
}
