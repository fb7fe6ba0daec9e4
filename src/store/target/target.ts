import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Pool } from 'pg';
import { messageOf, UsageError } from '../../job/errors/classes.ts';
import { boolean, type Check, type Checked, objectWith, readSwitch, refuse } from '../../job/options/check.ts';
import { orElse } from '../../util/or-else.ts';
import { EMBEDDED_FOLDER } from '../../util/project-files.ts';
import { envFilesIn, readEnvFile } from './env-files.ts';
import { decodeLocation, encodeLocation, LOCATION_VARIABLE, type Location } from './location.ts';

export interface ConnectionOptions {
  /** Default: `DATABASE_URL`, else the server that `PGHOST` or another `PG*` variable names, else the embedded database. */
  databaseUrl?: string;
  /** A `pg` pool of yours. It is left open. */
  pool?: Pool;
  /** Use the embedded database, even in production or with `DATABASE_URL` set. */
  embedded?: boolean;
  /** Default `'runner'`. */
  schema?: string;
  /** With `false` the schema is never created or upgraded, and one that is behind is an error. Default `true`. */
  migrate?: boolean;
}

/** Which database to use. */
export type Target = Location & { schema: string; migrate?: boolean };

const URL_VARIABLES = ['RUNNER_DATABASE_URL', 'DATABASE_URL'];
/** With any of these, pg has a server to connect to. It reads them itself, and takes an empty one for unset. */
const PG_VARIABLES = ['PGHOST', 'PGPORT', 'PGDATABASE', 'PGUSER'];
/** These name a server for libpq, but pg ignores them. */
const LIBPQ_VARIABLES = ['PGHOSTADDR', 'PGSERVICE'];

// The value is never quoted, since it may hold a password.
const databaseUrl: Check<string> = (value, name) => {
  const example = 'a URL such as postgres://user:password@host:5432/database';
  if (value === '') throw new UsageError(`${name} is empty. Set it to ${example}, or leave it out`);
  if (typeof value !== 'string' || !/^(postgres(ql)?:\/\/|socket:)/i.test(value))
    throw new UsageError(`${name} must be ${example}`);
  if (/\$\{[A-Z_]\w*\}/.test(value))
    throw new UsageError(`${name} refers to another variable, which is not expanded. Write the URL out in full`);
  return value;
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
  migrate: boolean,
} satisfies Record<keyof ConnectionOptions, Check<unknown>>;

export function resolveTarget(options: Checked<typeof CONNECTION_CHECKS>): Target {
  const schema = options.schema ?? schemaName(process.env.RUNNER_SCHEMA ?? 'runner', 'RUNNER_SCHEMA');
  return { ...locate(options), schema, migrate: options.migrate ?? switchIn('RUNNER_MIGRATE') };
}

function locate({ pool, embedded, databaseUrl: url }: Checked<typeof CONNECTION_CHECKS>): Location {
  if ([pool, embedded, url].filter(Boolean).length > 1) {
    throw new UsageError('Choose one database: a URL, a pool or the embedded one');
  }
  if (pool) {
    if (!pool.options) throw new UsageError('pool must be a pg.Pool, but a single client was given');
    // pg hides the password from a spread.
    return { kind: 'server', config: { ...pool.options, password: pool.options.password }, borrowed: pool };
  }
  if (url) return { kind: 'server', config: { connectionString: url } };
  if (embedded) return embeddedLocation();

  const inherited = process.env[LOCATION_VARIABLE];
  const workers = inherited ? decodeLocation(inherited, serverInEnvironment) : undefined;
  if (workers && (workers.kind === 'server' || embedded === undefined)) return workers;
  const wantsEmbedded = embedded ?? switchIn('RUNNER_EMBEDDED');
  if (wantsEmbedded) return embeddedLocation();
  const server = serverInEnvironment();
  if (server) return server;
  if (wantsEmbedded === false) throw new UsageError('No database: set DATABASE_URL');
  if (process.env.NODE_ENV === 'production') {
    throw new UsageError(
      'No database: set DATABASE_URL. Under NODE_ENV=production the embedded one must be asked for, ' +
        'with --embedded or { embedded: true }',
    );
  }
  return embeddedLocation(true);
}

function embeddedLocation(isFallback = false): Location {
  return { kind: 'embedded', folder: join(projectRoot(), EMBEDDED_FOLDER), isFallback };
}

function switchIn(variable: string): boolean | undefined {
  const text = process.env[variable];
  return text === undefined ? undefined : boolean(readSwitch(text), variable);
}

function serverInEnvironment(): Location | undefined {
  const { env } = process;
  const variable = URL_VARIABLES.find((name) => env[name] !== undefined);
  if (variable) return { kind: 'server', config: { connectionString: urlIn(variable) } };
  const isNamed = PG_VARIABLES.some((name) => env[name]);
  refuseUnloadedServer(isNamed);
  const ignored = LIBPQ_VARIABLES.find((name) => env[name]);
  if (ignored && !env.PGHOST) throw new UsageError(`pg does not read ${ignored}. Set DATABASE_URL or PGHOST`);
  return isNamed ? { kind: 'server', config: {} } : undefined;
}

/** Names the file that a bad URL came from, since the user may not know that it was loaded. */
function urlIn(variable: string): string {
  const value = process.env[variable];
  try {
    return databaseUrl(value, variable);
  } catch (error) {
    const path = envFilesIn(projectRoot()).find((each) => orElse(() => readEnvFile(each)?.[variable] === value, false));
    if (!path) throw error;
    throw new UsageError(
      `${messageOf(error)}. It is set in ${path}. RUNNER_DATABASE_URL or --embedded would override it`,
    );
  }
}

/** The CLI loads these files, so a process that went on without them would add its jobs where no worker looks. */
function refuseUnloadedServer(hasServer: boolean): void {
  for (const path of envFilesIn(projectRoot())) {
    // A file that cannot be read is a reason only to keep away from the embedded database.
    const variables = hasServer ? orElse(() => readEnvFile(path), undefined) : readEnvFile(path);
    const unloaded = [...URL_VARIABLES, ...PG_VARIABLES].find(
      (name) => variables?.[name] && process.env[name] === undefined,
    );
    if (unloaded) {
      throw new UsageError(
        `${path} sets ${unloaded}, but this process has not loaded that file. Load it before the queue is made, ` +
          `as "node --env-file=${basename(path)}" does, or pass { databaseUrl } or { embedded: true }`,
      );
    }
  }
}

/** The variables that make a `new Queue()` in a child choose the same target, whatever others it inherits. */
export function variablesOf(target: Target): Record<string, string> {
  const url = target.kind === 'server' ? target.config.connectionString : undefined;
  const isUrlEnough = url !== undefined && target.kind === 'server' && !target.borrowed;
  return {
    RUNNER_SCHEMA: target.schema,
    RUNNER_MIGRATE: String(target.migrate ?? true),
    ...(url && { RUNNER_DATABASE_URL: url }),
    RUNNER_EMBEDDED: String(target.kind === 'embedded'),
    [LOCATION_VARIABLE]: isUrlEnough ? '' : encodeLocation(target),
  };
}

/** The folder of the nearest package.json, or else the current one. */
export function projectRoot(): string {
  // Not through empathic, for which webpack warns in every bundle that has a `Queue`.
  for (let folder = process.cwd(); ; folder = dirname(folder)) {
    if (existsSync(join(folder, 'package.json'))) return folder;
    if (folder === dirname(folder)) return process.cwd();
  }
}
