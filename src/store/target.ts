import { dirname, join } from 'node:path';
import { up as findPackage } from 'empathic/package';
import type { Pool, PoolConfig } from 'pg';
import { boolean, type Check, type Checked, objectWith, refuse } from '../job/check.ts';
import { UsageError } from '../job/errors.ts';
import { EMBEDDED_FOLDER } from '../job/project-files.ts';

export interface ConnectionOptions {
  /** Default: `DATABASE_URL`, and without that the embedded database. */
  databaseUrl?: string;
  /** A `pg` pool of yours. It is left open. */
  pool?: Pool;
  /** Use the embedded database, even in production or with `DATABASE_URL` set. */
  embedded?: boolean;
  /** Default `'runner'`. */
  schema?: string;
}

/** Which database to use. */
export type Target = { schema: string } & (
  | { kind: 'server'; config: PoolConfig; borrowed?: Pool }
  | { kind: 'embedded'; folder: string }
);

// The value is never quoted, since it may hold a password.
const databaseUrl: Check<string> = (value, name) => {
  const example = 'a URL such as postgres://user:password@host:5432/database';
  if (value === '') throw new UsageError(`${name} is empty. Set it to ${example}, or leave it out`);
  if (typeof value === 'string' && /^(postgres(ql)?:\/\/|socket:)/i.test(value)) return value;
  throw new UsageError(`${name} must be ${example}`);
};

const schemaName: Check<string> = (value, name) =>
  typeof value === 'string' && /^[a-z_][\w-]{0,62}$/i.test(value)
    ? value
    : refuse(name, 'a name of up to 63 letters, digits, underscores and hyphens', value);

export const CONNECTION_CHECKS = {
  databaseUrl,
  pool: objectWith<Pool>('connect', 'a pg.Pool'),
  embedded: boolean,
  schema: schemaName,
} satisfies Record<keyof ConnectionOptions, Check<unknown>>;

export function resolveTarget(options: Checked<typeof CONNECTION_CHECKS>): Target {
  const { env } = process;
  const { pool, embedded } = options;
  const schema = options.schema ?? schemaName(env.RUNNER_SCHEMA ?? 'runner', 'RUNNER_SCHEMA');
  if ([pool, embedded, options.databaseUrl].filter(Boolean).length > 1) {
    throw new UsageError('Choose one database: a URL, a pool or the embedded one');
  }
  if (pool) {
    if (!pool.options) throw new UsageError('pool must be a pg.Pool, but a single client was given');
    // pg hides the password from a spread.
    return { kind: 'server', schema, config: { ...pool.options, password: pool.options.password }, borrowed: pool };
  }
  if (!embedded) {
    const variable = ['RUNNER_DATABASE_URL', 'DATABASE_URL'].find((name) => env[name] !== undefined);
    const connectionString = options.databaseUrl ?? (variable && databaseUrl(env[variable], variable));
    if (connectionString) return { kind: 'server', schema, config: { connectionString } };
    if (embedded === false) throw new UsageError('No database: set DATABASE_URL');
    if (env.NODE_ENV === 'production') {
      throw new UsageError(
        'No database: set DATABASE_URL. Under NODE_ENV=production the embedded one must be asked for, ' +
          'with --embedded or { embedded: true }',
      );
    }
  }
  return { kind: 'embedded', schema, folder: join(projectRoot(), EMBEDDED_FOLDER) };
}

/** The variables that make a `new Queue()` in another process choose the same target, as far as they can. */
export function variablesOf(target: Target): Record<string, string> {
  const url = target.kind === 'server' ? target.config.connectionString : undefined;
  return { RUNNER_SCHEMA: target.schema, ...(url && { RUNNER_DATABASE_URL: url }) };
}

/** The folder of the nearest package.json, or else the current one. */
export function projectRoot(): string {
  const manifest = findPackage();
  return manifest ? dirname(manifest) : process.cwd();
}
