import type { ClientBase, QueryArrayConfig } from 'pg';
import { unlessSilent } from './sockets.ts';

/** Every column arrives as text, so the type parsers that the host application has set change nothing of ours. */
export type Row = string[];

/** Something that runs our statements: the database, one transaction on it, or a caller's client. */
export interface Session {
  /** `sql` is written for the schema `runner`. */
  query(sql: string, values?: unknown[]): Promise<Row[]>;
}

const AS_TEXT = { getTypeParser: () => (text: string) => text };

export function inSchema(sql: string, schema: string): string {
  return schema === 'runner'
    ? sql
    : sql.replace(/\brunner\.|'runner'/g, (name) => (name === "'runner'" ? `'${schema}'` : `"${schema}".`));
}

export interface SessionOptions {
  /** How long the connection may be silent while an answer is awaited. */
  timeout?: number;
  /** The connection has a backend to itself, so a statement prepared on it stays there. */
  direct?: boolean;
}

/** Only these are prepared: their plans cannot depend on their arguments. The functions cache their own plans. */
const FUNCTION_CALL = /^select [\w*, ]+ from (runner\.\w+)\(/;

export function sessionOn(client: Pick<ClientBase, 'query'>, schema: string, options: SessionOptions = {}): Session {
  const { timeout, direct } = options;
  return {
    async query(sql, values) {
      const name = direct ? FUNCTION_CALL.exec(sql)?.[1] : undefined;
      const config = { name, text: inSchema(sql, schema), values, rowMode: 'array', types: AS_TEXT };
      const answer = client.query<Row>(config as QueryArrayConfig);
      return (await (timeout ? unlessSilent(client, timeout, answer) : answer)).rows;
    },
  };
}

/**
 * Says whether a new connection is direct. A pooler, like the embedded database, answers the handshake itself, and so
 * with no real backend's process id. A direct one stops waiting for a lock before we would stop waiting for it: a
 * backend does not notice that we have hung up, so each retry would leave one more behind. It also keeps to
 * the isolation level that our locks are written for. Under a stricter one, statements fail and are tried again.
 */
export async function greet(client: ClientBase, timeout: number): Promise<boolean> {
  const direct = await queryValue(
    sessionOn(client, 'runner', { timeout }),
    `select set_config('lock_timeout', $2, false), set_config('default_transaction_isolation', 'read committed', false)
     where pg_backend_pid() = $1`,
    [(client as { processID?: number }).processID, `${Math.round(timeout * 0.8)}`],
  );
  return direct !== undefined;
}

/** Runs a statement whose rows each have one column, of JSON. */
export async function queryJson<T>(session: Session, sql: string, values?: unknown[]): Promise<T[]> {
  return (await session.query(sql, values)).map(([json]) => JSON.parse(json as string) as T);
}

/** The first column of the first row, if there is one. */
export async function queryValue(session: Session, sql: string, values?: unknown[]): Promise<string | undefined> {
  return (await session.query(sql, values))[0]?.[0] ?? undefined;
}

export async function inTransaction<T>(session: Session, work: () => Promise<T>): Promise<T> {
  await session.query('begin isolation level read committed');
  const result = await work();
  await session.query('commit');
  return result;
}

/** The code with which Postgres refused a statement. Nothing if it never answered. */
export function sqlStateOf(error: unknown): string | undefined {
  const { cause } = error as { cause?: { severity?: string; code?: string } };
  return cause?.severity ? cause.code : undefined;
}
