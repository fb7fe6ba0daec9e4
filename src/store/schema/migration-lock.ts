// The transaction in which a schema is changed, and how it takes its locks without holding up running workers.
import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseError } from '../../job/errors/classes.ts';
import { now } from '../../util/clock.ts';
import { inTransaction, queryValue, type Session } from '../connection/session.ts';

/**
 * Every statement on a table queues up behind a migration that waits for it, so the wait is short. It is also below
 * Postgres's default deadlock_timeout, so that in a deadlock the migration gives way and not the application.
 */
const LOCK_TIMEOUT = 200;
/** In milliseconds. The pause between attempts doubles up to this, and leaves the tables free most of the time. */
const LONGEST_PAUSE = 2000;
/** lock_not_available and deadlock_detected. */
const LOCK_FAILURES = ['55P03', '40P01'];

const LOCKS_IN_SCHEMA = `
  from pg_locks join pg_class on pg_class.oid = relation join pg_namespace on pg_namespace.oid = relnamespace
  where nspname = $1 and relkind = 'r' and granted and pid <> pg_backend_pid()
    and database = (select oid from pg_database where datname = current_database())`;

/**
 * Runs `work` in a transaction that no other migrator of this schema can be in. If it cannot get a lock, it is rolled
 * back and run again, for up to `giveUpAfter` milliseconds. Nothing outlasts the transaction, so a pooler is no obstacle.
 */
export async function withMigrationLock<T>(
  session: Session,
  schema: string,
  giveUpAfter: number,
  work: () => Promise<T>,
): Promise<T> {
  const deadline = now() + giveUpAfter;
  for (let attempt = 0; ; attempt++) {
    try {
      return await inTransaction(session, async () => {
        // The role's own timeouts are meant for the application's statements.
        await session.query('set local statement_timeout = 0; set local lock_timeout = 0');
        await session.query("select pg_advisory_xact_lock(hashtext('pg-runner migrations'), hashtext($1))", [schema]);
        if (attempt > 0) await interruptAutovacuum(session, schema);
        await session.query(`set local lock_timeout = ${LOCK_TIMEOUT}`);
        return work();
      });
    } catch (error) {
      // The rollback fails only if the connection is gone, and then the first error says why.
      await session.query('rollback').catch(() => Promise.reject(error));
      if (!LOCK_FAILURES.includes((error as { code?: string }).code ?? '')) throw error;
      if (now() >= deadline) throw await lockedOut(session, schema, error);
      await sleep(Math.min(LOCK_TIMEOUT * 2 ** attempt, LONGEST_PAUSE));
    }
  }
}

/**
 * Autovacuum gives way only to a statement that has waited for deadlock_timeout, which ours never do. So this waits that
 * long for autovacuum's own kind of lock, which holds up no reads or writes.
 */
async function interruptAutovacuum(session: Session, schema: string): Promise<void> {
  const tables = await queryValue(
    session,
    `select string_agg(distinct format('%I.%I', nspname, relname), ', ') ${LOCKS_IN_SCHEMA}
       and mode = 'ShareUpdateExclusiveLock' and pg_has_role(relowner, 'usage')`,
    [schema],
  );
  if (!tables) return;
  await session.query(
    "select set_config('lock_timeout', (setting::integer + 1000)::text, true) from pg_settings where name = 'deadlock_timeout'",
  );
  await session.query(`lock table ${tables} in share update exclusive mode`);
}

async function lockedOut(session: Session, schema: string, cause: unknown): Promise<DatabaseError> {
  const pids = await queryValue(session, `select string_agg(distinct pid::text, ', ') ${LOCKS_IN_SCHEMA}`, [schema]);
  return new DatabaseError(
    `The schema "${schema}" could not be migrated, since other transactions kept its tables locked` +
      `${pids ? ` (Postgres process ids: ${pids})` : ''}. End them, and run \`runner migrate\``,
    { cause },
  );
}
