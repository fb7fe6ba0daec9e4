// What the folder of an embedded database holds. The server runs inside it, so these paths stay short.

/** The name that Postgres clients look for in a socket folder. */
export const SOCKET_FILE = '.s.PGSQL.5432';
/** Why the server last failed. */
export const LOG_FILE = 'error.log';
export const LOCK_FOLDER = 'lock';
export const DATA_FOLDER = 'data';
