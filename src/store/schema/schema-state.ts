// The record of what has been applied to a schema, and what a release still needs there.
import { DatabaseError } from '../../job/errors/classes.ts';
import { NEWER_SCHEMA } from '../connection/error-kinds.ts';
import { queryJson, queryValue, type Session } from '../connection/session.ts';
import type { Migration, Release } from './sql-files.js';

/** 0.1.0 used the numbers from 2 up to this one for its functions, and its databases still list those files. */
const LAST_NUMBER_OF_FIRST_RELEASE = 17;

/**
 * Every release, 0.1.0 included, stops over a row in runner_migrations that it does not know. So only breaking
 * migrations go there. The other two tables are readable by all, so that a role which was granted the schema's tables
 * under 0.1.0 can still check its version.
 */
export const CREATE_RECORD_TABLES = `
  create table if not exists runner.runner_migrations (file text primary key, applied_at timestamptz not null);
  create table runner.runner_compatible_migrations (
    file text primary key, started_at timestamptz not null, applied_at timestamptz
  );
  create table runner.runner_functions (version integer primary key, installed_at timestamptz not null);
  grant select on runner.runner_compatible_migrations, runner.runner_functions to public;`;

export interface Pending {
  migrations: Migration[];
  /** The installed functions are older than the release's. Newer ones are left alone. */
  functions: boolean;
  /** Nothing of ours is in the schema yet. */
  isNew: boolean;
  hasRecordTables: boolean;
}

interface Applied {
  breaking: string[];
  compatible?: string[];
  functions?: number | null;
}

/**
 * Throws if a newer release has applied a breaking migration. It may run through an ORM's raw queries, inside the
 * caller's transaction, so each statement gives one column of text and none may fail on a table that is missing.
 */
export async function readPending(session: Session, schema: string, release: Release): Promise<Pending> {
  const applied = await readApplied(session, schema);
  const numberOf = (file: string) => Number.parseInt(file, 10);
  const known = new Set(release.migrations.map(({ number }) => number));
  const unknown = applied?.breaking.find(
    (file) => !known.has(numberOf(file)) && !(numberOf(file) <= LAST_NUMBER_OF_FIRST_RELEASE),
  );
  if (unknown) {
    const message = `The schema "${schema}" was migrated by a newer pg-runner (${unknown}). Upgrade this one`;
    throw Object.assign(new DatabaseError(message), { code: NEWER_SCHEMA });
  }
  const done = new Set([...(applied?.breaking ?? []), ...(applied?.compatible ?? [])].map(numberOf));
  return {
    migrations: release.migrations.filter(({ number }) => !done.has(number)),
    functions: (applied?.functions ?? 0) < release.functions.version,
    isNew: done.size === 0,
    hasRecordTables: applied?.compatible !== undefined,
  };
}

async function readApplied(session: Session, schema: string): Promise<Applied | undefined> {
  // A read of the catalog, unlike to_regclass, sees what the process before us in the lock's queue has committed.
  const tables = await queryValue(
    session,
    `select string_agg(tablename, ' ') from pg_tables
     where schemaname = $1::text and tablename in ('runner_migrations', 'runner_functions')`,
    [schema],
  );
  if (!tables) return undefined;
  const sinceFirstRelease = `,
    'compatible', array(select file from runner.runner_compatible_migrations where applied_at is not null),
    'functions', (select max(version) from runner.runner_functions)`;
  const [applied] = await queryJson<Applied>(
    session,
    `select json_build_object(
       'breaking', array(select file from runner.runner_migrations)
       ${tables.includes('runner_functions') ? sinceFirstRelease : ''}
     )::text`,
  );
  return applied;
}

/** The statement that records a migration as applied. The build allows no quote in a file's name. */
export function recordMigration({ file, breaking }: Migration): string {
  return breaking
    ? `insert into runner.runner_migrations values ('${file}', now())`
    : `insert into runner.runner_compatible_migrations values ('${file}', now(), now())
       on conflict (file) do update set applied_at = now()`;
}

export function recordFunctions(version: number): string {
  return `insert into runner.runner_functions values (${version}, now()) on conflict do nothing`;
}
