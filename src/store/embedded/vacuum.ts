import type { Multiplexer } from './multiplex.ts';
import { typeOf } from './wire.ts';

const WAL_BYTES_BETWEEN_ROUNDS = 64 * 1024 * 1024;

/**
 * PGlite has no autovacuum and no checkpointer. Without these rounds its log and its dead rows would grow without
 * end, and so would the time to recover from a kill.
 */
export function tidyIfDue(sessions: Multiplexer): void {
  if (sessions.inTransaction) return;
  const due = sessions
    .run(`select from pg_control_checkpoint() where pg_current_wal_lsn() - redo_lsn > ${WAL_BYTES_BETWEEN_ROUNDS}`)
    .some((reply) => typeOf(reply) === 'D');
  if (!due) return;
  sessions.run('vacuum analyze');
  sessions.run('checkpoint');
}
