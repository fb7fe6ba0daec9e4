// `create index concurrently` cannot run in a transaction, and a pooler allows no lock outside one. So migrators agree
// on one builder through the migration's row, and tell what became of a build from the catalog.
import { queryJson, type Session } from '../connection/session.ts';
import type { Migration } from './sql-files.js';

/** How long a builder has between being chosen and its build showing in Postgres's progress view. */
const TIME_TO_START = '5 seconds';

interface IndexState {
  /** Null if there is no such index. */
  isValid: boolean | null;
  hasBuilder: boolean;
}

/** Call it under the migration lock. `'build'` makes the caller the builder, once that transaction has committed. */
export async function claimIndexBuild(
  session: Session,
  { file, concurrentIndex }: Migration,
): Promise<'built' | 'build' | 'wait'> {
  // A build goes on in the server when its client is killed. Other roles' builds show no index, only their locks.
  const [{ isValid, hasBuilder }] = (await queryJson(
    session,
    `with index as (select * from pg_index where indexrelid = to_regclass('runner.${concurrentIndex}'))
     select json_build_object(
       'isValid', (select indisvalid from index),
       'hasBuilder', exists (
         select from runner.runner_compatible_migrations where file = $1 and started_at > now() - $2::interval
       ) or exists (
         select from pg_stat_progress_create_index join pg_locks using (pid), index
         where datname = current_database() and relation = indrelid
       )
     )`,
    [file, TIME_TO_START],
  )) as [IndexState];
  if (isValid) return 'built';
  if (hasBuilder) return 'wait';
  await session.query(
    `insert into runner.runner_compatible_migrations (file, started_at) values ($1, now())
     on conflict (file) do update set started_at = now()`,
    [file],
  );
  // What an interrupted build has left.
  if (isValid === false) await session.query(`drop index runner.${concurrentIndex}`);
  return 'build';
}

/** The same migration, for a transaction that keeps everyone else out anyway. */
export function buildInTransaction({ sql, concurrentIndex }: Migration): string {
  return `drop index if exists runner.${concurrentIndex}; ${sql.replace(' concurrently ', ' ')}`;
}
