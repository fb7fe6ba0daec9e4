// Brings a schema up to this release. docs/schema.md has the rules.
import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseError, messageOf } from '../../job/errors/classes.ts';
import { queryValue, type Session } from '../connection/session.ts';
import { buildInTransaction, claimIndexBuild } from './concurrent-index.ts';
import { guardUpgrade, type Upgrade } from './first-format.ts';
import { withMigrationLock } from './migration-lock.ts';
import { CREATE_RECORD_TABLES, readPending, recordFunctions, recordMigration } from './schema-state.ts';
import { type Migration, RELEASE, type Release } from './sql-files.js';

const OLDEST_POSTGRES = 14;
const GIVE_UP_AFTER = 60_000;
const INDEX_POLL_INTERVAL = 200;
const INSUFFICIENT_PRIVILEGE = '42501';

/** Stands for the set of functions in the list of what `migrate` has applied. */
export const FUNCTIONS = 'functions';

export interface MigrateOptions {
  release?: Release;
  /** For how many milliseconds to keep trying for a lock. */
  giveUpAfter?: number;
  /** Without it, a schema in format 1 is refused. */
  upgrade?: Upgrade;
}

/** What one transaction has applied, and what follows it. */
type Progress = { applied: string[] } & ({ next: 'done' | 'continue' | 'wait' } | { next: 'build'; index: Migration });

/** Whether this release can use the schema as it is. Throws if a newer one has applied a breaking migration. */
export async function isMigrated(session: Session, schema: string): Promise<boolean> {
  const { migrations, functions } = await readPending(session, schema, RELEASE);
  return migrations.length === 0 && !functions;
}

/**
 * Applies what is missing, and returns the names of the migrations that it applied, then `FUNCTIONS` if it installed
 * those. Processes that race take turns, and any of them may be killed. `session` must be one connection.
 */
export async function migrate(
  session: Session,
  schema: string,
  { release = RELEASE, giveUpAfter = GIVE_UP_AFTER, upgrade }: MigrateOptions = {},
): Promise<string[]> {
  await checkVersion(session);
  const applied: string[] = [];
  for (;;) {
    const progress = await withMigrationLock(session, schema, giveUpAfter, () =>
      applyNext(session, schema, release, upgrade),
    );
    applied.push(...progress.applied);
    if (progress.next === 'done') return applied;
    if (progress.next === 'build') await session.query(progress.index.sql);
    if (progress.next === 'wait') await sleep(INDEX_POLL_INTERVAL);
  }
}

/** Applies all that fits in one transaction: the migrations up to the next concurrent index, or else all that is left. */
async function applyNext(session: Session, schema: string, release: Release, upgrade?: Upgrade): Promise<Progress> {
  const pending = await readPending(session, schema, release);
  const guards = guardUpgrade(pending, schema, upgrade);
  if (pending.isNew) await createSchema(session, schema);
  const run = (statements: string[]) =>
    session.query(statements.join(';\n')).catch((error) => {
      throw pending.isNew || error.code !== INSUFFICIENT_PRIVILEGE ? error : needsOwner(schema, error);
    });
  if (!pending.hasRecordTables) await run([CREATE_RECORD_TABLES]);

  // The old functions may not fit the tables after a breaking migration, so nothing is committed until the new are in.
  const isBreaking = pending.migrations.some(({ breaking }) => breaking);
  const index = isBreaking ? undefined : pending.migrations.find(({ concurrentIndex }) => concurrentIndex);
  if (index && index === pending.migrations[0]) {
    const state = await claimIndexBuild(session, index);
    if (state !== 'built') return { applied: [], next: state, index };
    await run([recordMigration(index)]);
    return { applied: [index.file], next: 'continue' };
  }

  const migrations = pending.migrations.filter(({ number }) => !index || number < index.number);
  const applied = migrations.map(({ file }) => file);
  const statements = migrations.flatMap((migration) => [
    migration.concurrentIndex ? buildInTransaction(migration) : migration.sql,
    recordMigration(migration),
  ]);
  if (!index && (pending.functions || isBreaking)) {
    const { version } = release.functions;
    // In a schema that is shared with the application, a function with one of our names is not ours to replace.
    const sql = pending.isNew ? release.functions.sql.replaceAll('create or replace', 'create') : release.functions.sql;
    // Unchecked, they can be created in any order.
    statements.push('set local check_function_bodies = off', sql, recordFunctions(version));
    applied.push(FUNCTIONS);
  }
  // One message with its commit, so that no table stays locked while this process is stalled or cut off. The empty
  // transaction that it begins is the caller's to end.
  if (statements.length > 0) await run([...guards, ...statements, 'commit', 'begin']);
  return { applied, next: index ? 'continue' : 'done' };
}

async function createSchema(session: Session, schema: string): Promise<void> {
  await checkEncoding(session);
  // `create schema if not exists` needs a privilege that the owner of an existing schema may lack.
  if (!(await queryValue(session, 'select 1 from pg_namespace where nspname = $1', [schema]))) {
    await session.query(`create schema "${schema}"`);
  }
}

function needsOwner(schema: string, cause: unknown): DatabaseError {
  const message = `The schema "${schema}" needs an upgrade that this role may not make (${messageOf(cause)})`;
  const error = new DatabaseError(`${message}. Run \`runner migrate\` as its owner`, { cause });
  return Object.assign(error, { code: INSUFFICIENT_PRIVILEGE });
}

async function checkVersion(session: Session): Promise<void> {
  const version = await queryValue(session, 'show server_version');
  if (Number.parseInt(version ?? '', 10) < OLDEST_POSTGRES) {
    throw new DatabaseError(`pg-runner needs Postgres ${OLDEST_POSTGRES} or later, but the server is ${version}`);
  }
}

/** Only a new schema is refused. 0.1.0 accepted SQL_ASCII, and the jobs that it stored there must stay within reach. */
async function checkEncoding(session: Session): Promise<void> {
  const encoding = await queryValue(session, 'show server_encoding');
  if (encoding !== 'UTF8') {
    throw new DatabaseError(
      `pg-runner needs a UTF8 database to store any text, but this one is ${encoding}. ` +
        "Make one with: create database NAME encoding 'UTF8' template template0",
    );
  }
}
