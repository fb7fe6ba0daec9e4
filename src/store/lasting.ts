import { DatabaseError } from '../job/errors.ts';
import { sqlStateOf } from './session.ts';
import { isCertificateError } from './tls.ts';

/** The role, its password or its rights; a database, schema, table or function that is not there. */
const LASTING = /^(28...|42501|3D000|3F000|42P01|42883|42703)$/;
/** Too many connections; a server that is starting or stopping. */
const BUSY = /^(53300|57P03)$/;

/** Whether someone has to mend the database, or the worker's settings, before it can go on. */
export function isLasting(error: unknown): boolean {
  const { code = '' } = error as { code?: string };
  return (
    LASTING.test(sqlStateOf(error) ?? '') || [NEWER_SCHEMA, OLDER_SCHEMA].includes(code) || isCertificateError(error)
  );
}

export function isPassing(error: unknown): boolean {
  return error instanceof DatabaseError && !isLasting(error);
}

/** Whether a server is there, and only cannot take a connection just now. */
export function isBusy(error: unknown): boolean {
  return BUSY.test(sqlStateOf(error) ?? '');
}

export const NEWER_SCHEMA = 'NEWER_SCHEMA';
export const OLDER_SCHEMA = 'OLDER_SCHEMA';
