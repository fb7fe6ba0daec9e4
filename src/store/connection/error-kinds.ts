// Tells database errors that are worth retrying from those that are not.
import { DatabaseError } from '../../job/errors/classes.ts';
import { sqlStateOf } from './session.ts';
import { isCertificateError } from './tls.ts';

/** SQLSTATEs for a refused login or missing rights, and for a missing database, schema, table, function or column. */
const PERMANENT = /^(28...|42501|3D000|3F000|42P01|42883|42703)$/;
/** SQLSTATEs for too many connections, and for a server that is starting or stopping. */
const BUSY = /^(53300|57P03)$/;
/** SQLSTATEs for a failed connection, for a backend that was ended, and for a server that has become a standby. */
const DISCONNECTED = /^(08...|57P..|25006)$/;

/** Whether retrying is useless until someone fixes the database or the settings. */
export function isPermanent(error: unknown): boolean {
  const { code = '' } = error as { code?: string };
  return (
    PERMANENT.test(sqlStateOf(error) ?? '') || [NEWER_SCHEMA, OLDER_SCHEMA].includes(code) || isCertificateError(error)
  );
}

export function isTransient(error: unknown): boolean {
  return error instanceof DatabaseError && !isPermanent(error);
}

/** Whether a server is there, and only cannot take a connection just now. */
export function isBusy(error: unknown): boolean {
  return BUSY.test(sqlStateOf(error) ?? '');
}

/** Whether the connection has failed, and not only the statement. */
export function isDisconnection(error: unknown): boolean {
  const state = sqlStateOf(error);
  return state === undefined || DISCONNECTED.test(state);
}

export const NEWER_SCHEMA = 'NEWER_SCHEMA';
export const OLDER_SCHEMA = 'OLDER_SCHEMA';
