import type { ClientBase, QueryConfig } from 'pg';
import { UsageError } from '../job/errors/classes.ts';
import type { Check } from '../job/options/check.ts';

/** What an adapter provides, so that a job can be added through a library other than pg. */
export interface SqlClient {
  /**
   * Runs one statement in the library's open transaction. Its placeholders are `$1`, `$2` and so on, each of which
   * takes text. Gives its rows, as arrays or as objects with the columns in order.
   */
  executeSql(sql: string, values: (string | null)[]): Promise<readonly object[]>;
}

export type PgClient = Pick<ClientBase, 'query'>;

/** The error for an unusable `client`. It never quotes the value, which may hold a password. */
function invalidClient(why: string, cause?: unknown): UsageError {
  return new UsageError(
    `client must be a pg client or an adapter, but ${why}. Wrap it in fromDrizzle, fromKnex, fromKysely, ` +
      "fromPostgres, fromPrisma or fromTypeOrm, from 'pg-runner/adapters'",
    cause === undefined ? undefined : { cause },
  );
}

function hasMethod<Owner>(value: unknown, method: keyof Owner): value is Owner {
  return typeof (value as Owner | null)?.[method] === 'function';
}

export const callersClient: Check<PgClient | SqlClient> = (value) => {
  if (hasMethod<SqlClient>(value, 'executeSql') || hasMethod<PgClient>(value, 'query')) return value;
  throw invalidClient('what was given has no query() or executeSql() method');
};

/** Wraps an adapter in pg's interface, which is the one that the store uses. */
export async function asPgClient(client: PgClient | SqlClient): Promise<PgClient> {
  if (!hasMethod<SqlClient>(client, 'executeSql')) {
    await requirePgQuery(client);
    return client;
  }
  const query = async ({ text, values = [] }: QueryConfig<unknown[]>) => {
    const rows = await client.executeSql(text, values.map(asText));
    if (!Array.isArray(rows)) throw new UsageError("An adapter's executeSql() must resolve to an array of rows");
    return { rows: rows.map((row) => Object.values(row).map(asText)) };
  };
  return { query } as PgClient;
}

function asText(value: unknown): string | null {
  return value === null || value === undefined ? null : String(value);
}

const verifiedClients = new WeakSet<PgClient>();

/**
 * TypeORM and Sequelize also have a `query` method, with other arguments and results, which could store the job and
 * then fail. A wrapper around a pg client looks the same as they do, so it is first tested with a harmless statement.
 */
async function requirePgQuery(client: PgClient): Promise<void> {
  if (hasMethod<ClientBase>(client, 'escapeLiteral') || verifiedClients.has(client)) return;
  const why = "the query() of what was given does not work as pg's does";
  try {
    const { rows } = await client.query({ text: 'select 1', rowMode: 'array' });
    if (Array.isArray(rows?.[0])) return void verifiedClients.add(client);
  } catch (error) {
    // An error with a code comes from the database or the network, and says nothing about the kind of client.
    throw (error as { code?: string } | undefined)?.code ? error : invalidClient(why, error);
  }
  throw invalidClient(why);
}
