import type { Pool, PoolConfig } from 'pg';
import { UsageError } from '../../job/errors/classes.ts';

/** Where a database is. `isFallback` marks an embedded one that is used only because nothing names a server. */
export type Location =
  { kind: 'server'; config: PoolConfig; borrowed?: Pool } | { kind: 'embedded'; folder: string; isFallback?: boolean };

/** Holds the location that a worker hands to its children where a URL cannot say it: a pool's, or the embedded one. */
export const LOCATION_VARIABLE = 'PG_RUNNER_DATABASE';

/** Stands for a pool that only code can describe, such as one whose password is a function. */
const NOT_PORTABLE = 'not portable';
/** In characters. Linux starts no process that has a variable of over 128 KB. */
const LONGEST_VARIABLE = 32_000;

export function encodeLocation(location: Location): string {
  if (location.kind === 'embedded') return JSON.stringify({ kind: 'embedded', folder: location.folder });
  const { connectionString, host, port, user, password, database, options, ssl, stream } = location.config;
  // pg hides a client certificate's key, as it does the password.
  const tls = typeof ssl === 'object' ? { ...ssl, key: ssl.key } : ssl;
  const config = { connectionString, host, port, user, password, database, options, ssl: tls, stream };
  let isPortable = true;
  const text = JSON.stringify({ kind: 'server', config }, (key, value) => {
    if (typeof value === 'function' || (value && ['pfx', 'secureContext'].includes(key))) isPortable = false;
    return value?.type === 'Buffer' ? Buffer.from(value.data).toString() : value;
  });
  return isPortable && text.length <= LONGEST_VARIABLE ? text : NOT_PORTABLE;
}

/** `fallback` gives the server to use where the worker's could not be handed over. */
export function decodeLocation(text: string, fallback: () => Location | undefined): Location {
  const location = text === NOT_PORTABLE ? fallback() : JSON.parse(text);
  if (location) return location;
  throw new UsageError("No database: the worker's pool has settings that a child cannot be given. Set DATABASE_URL");
}
