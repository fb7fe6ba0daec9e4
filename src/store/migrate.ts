import { DatabaseError } from '../job/errors.ts';
import { NEWER_SCHEMA } from './lasting.ts';
import { inTransaction, queryValue, type Session } from './session.ts';
import { MIGRATIONS } from './sql-files.js';

const OLDEST_POSTGRES = 14;

export async function isMigrated(session: Session, schema: string): Promise<boolean> {
  return (await missingMigrations(session, schema)).length === 0;
}

/** Applies what is missing, all or nothing, and returns the files applied. Processes that race take turns. */
export function migrate(session: Session, schema: string): Promise<string[]> {
  return inTransaction(session, async () => {
    await checkVersion(session);
    await session.query("select pg_advisory_xact_lock(hashtext('pg-runner migrations'), hashtext($1))", [schema]);
    const missing = await missingMigrations(session, schema);
    if (missing.length === 0) return [];
    if (missing.length === Object.keys(MIGRATIONS).length) await checkEncoding(session);
    // `create schema if not exists` needs a privilege that the owner of an existing schema may lack.
    if (!(await queryValue(session, 'select 1 from pg_namespace where nspname = $1', [schema]))) {
      await session.query(`create schema "${schema}"`);
    }
    await session.query(
      'create table if not exists runner.runner_migrations (file text primary key, applied_at timestamptz not null)',
    );
    for (const file of missing) {
      await session.query(MIGRATIONS[file] as string);
      await session.query('insert into runner.runner_migrations values ($1, now())', [file]);
    }
    return missing;
  });
}

async function missingMigrations(session: Session, schema: string): Promise<string[]> {
  const files = Object.keys(MIGRATIONS);
  // A read of the catalog, unlike to_regclass, sees what the process before us in the lock's queue has committed.
  const exists = await queryValue(
    session,
    "select 1 from pg_tables where schemaname = $1 and tablename = 'runner_migrations'",
    [schema],
  );
  const applied = exists ? (await session.query('select file from runner.runner_migrations')).flat() : [];
  const unknown = applied.find((file) => !files.includes(file));
  if (unknown) {
    const message = `The schema "${schema}" was migrated by a newer pg-runner (${unknown}). Upgrade this one`;
    throw Object.assign(new DatabaseError(message), { code: NEWER_SCHEMA });
  }
  return files.filter((file) => !applied.includes(file));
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
