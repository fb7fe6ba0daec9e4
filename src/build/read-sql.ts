import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Migration, Release } from '../store/schema/sql-files.js';

const FUNCTIONS = 'src/store/functions';
const CONCURRENT_INDEX = /^\s*create (?:unique )?index concurrently (\w+) on [^;]+;\s*$/;

/** Reads the migrations and functions of the checkout at `root`. docs/schema.md has their rules. */
export function readRelease(root: string): Release {
  const migrations = sqlFilesIn(join(root, 'migrations')).map(({ file, text }) => toMigration(file, text));
  const repeated = migrations.find(({ number }, i) => number === migrations[i - 1]?.number);
  if (repeated) throw new Error(`migrations/${repeated.file} has the same number as another migration`);
  const versions = JSON.parse(readFileSync(join(root, FUNCTIONS, 'versions.json'), 'utf8'));
  const functions = sqlFilesIn(join(root, FUNCTIONS)).map(({ text }) => withoutComments(text));
  return {
    migrations,
    functions: { version: Math.max(...Object.keys(versions).map(Number)), sql: functions.join('') },
  };
}

function toMigration(file: string, text: string): Migration {
  if (!/^\d{3}_\w+\.sql$/.test(file)) throw new Error(`migrations/${file} must be named like 019_add_notes.sql`);
  const sql = withoutComments(text);
  const concurrentIndex = CONCURRENT_INDEX.exec(sql)?.[1];
  if (!concurrentIndex && /\bconcurrently\b/i.test(sql)) {
    throw new Error(`migrations/${file} must hold one statement only: create index concurrently NAME on ...;`);
  }
  const breaking = /^-- migration: breaking$/m.test(text);
  return { file, number: Number.parseInt(file, 10), breaking, concurrentIndex, sql };
}

/** In the same order and with the same text on every system, since the functions are checked against a hash. */
function sqlFilesIn(folder: string): { file: string; text: string }[] {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.sql'))
    .map((file) => file.replaceAll('\\', '/'))
    .sort()
    .map((file) => {
      const text = readFileSync(join(folder, file), 'utf8');
      return { file, text: `${text.replace(/^\ufeff/, '').replaceAll('\r\n', '\n')}\n` };
    });
}

/** Comments would only enlarge users' bundles, and changing one needs no new version. */
function withoutComments(sql: string): string {
  return sql.replace(/^ *(--.*)?\n/gm, '');
}
