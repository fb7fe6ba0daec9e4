import type { Session } from '../../connection/session.ts';

/** False if the queue was already in that state. */
export async function setPaused(session: Session, name: string, paused: boolean): Promise<boolean> {
  const change = paused
    ? 'insert into runner.paused_queues values ($1) on conflict do nothing'
    : 'delete from runner.paused_queues where name = $1';
  const rows = await session.query(
    `with changed as (${change} returning name) select runner.announce($2) from changed`,
    [name, JSON.stringify({ [paused ? 'paused' : 'resumed']: true })],
  );
  return rows.length > 0;
}

export async function pausedQueues(session: Session): Promise<string[]> {
  return (await session.query('select name from runner.paused_queues')).flat();
}
