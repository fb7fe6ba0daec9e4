import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { readRelease } from '../../../dist/build/read-sql.js';
import { sessionOn } from '../../../dist/store/connection/session.js';
import { migrate } from '../../../dist/store/schema/migrate.js';
import { RELEASE } from '../../../dist/store/schema/sql-files.js';
import { type Project, ROOT } from '../../support/project.ts';

/**
 * Builds the SQL of a later release: ours, with more migrations, and with `edits` made to the files of functions, which
 * then get a version `steps` above ours.
 */
export function nextRelease(app: Project, migrations: Record<string, string>, edits = {}, steps = 1) {
  for (const folder of ['migrations', 'src/store/functions'])
    cpSync(join(ROOT, folder), app.path(`next/${folder}`), { recursive: true });
  for (const [file, sql] of Object.entries(migrations)) app.write(`next/migrations/${file}`, sql);
  for (const [file, edit] of Object.entries(edits)) {
    const path = `next/src/store/functions/${file}`;
    app.write(path, edit(readFileSync(app.path(path), 'utf8')));
    app.write('next/src/store/functions/versions.json', `{ "${RELEASE.functions.version + steps}": "" }`);
  }
  return readRelease(app.path('next'));
}

export async function connect(app: Project, url = app.databaseUrl): Promise<pg.Client> {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  app.onEnd(() => client.end());
  return client;
}

/** Migrates as a process of that release would, on a connection of its own. */
export async function migrateTo(app: Project, release, { client = undefined, ...options } = {}): Promise<string[]> {
  return migrate(sessionOn(client ?? (await connect(app)), app.schema), app.schema, { release, ...options });
}
