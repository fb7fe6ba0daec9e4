// Producers that each add jobs in their own transactions. Commits that have sent NOTIFY take turns on one lock.
import pg from 'pg';
import { Queue } from 'pg-runner';
import type { Contender, Setup } from '../../contenders/contender.ts';
import { payloadsOf, untilSettled } from '../jobs.ts';
import { checkEachRanOnce, countNotes, now, until } from '../notes.ts';
import { withOtherWorkers } from '../worker-process.ts';

const PRODUCERS = 24;

/** Rewrites each of the store's functions that notifies, so that it calls one that does nothing. */
const REMOVE_NOTIFY = `
  create function public.ignore_notice(text, text) returns void language plpgsql as 'begin end';
  do $$ declare definition text; begin
    for definition in
      select pg_get_functiondef(oid) from pg_proc where pronamespace = 'runner'::regnamespace and prosrc ~ 'pg_notify'
    loop
      execute replace(definition, 'pg_notify(', 'public.ignore_notice(');
    end loop;
    assert found, 'No function calls pg_notify';
  end $$`;

/** Jobs added a second, one to a transaction, while a worker runs them. */
export function producers(mode: 'notifying' | 'silent') {
  return async (contender: Contender, count: number, { databaseUrl }: Setup): Promise<number> => {
    const queue = new Queue({ databaseUrl });
    const pool = new pg.Pool({ connectionString: databaseUrl, max: PRODUCERS });
    if (mode === 'silent') await pool.query(REMOVE_NOTIFY);
    const clients = await Promise.all(Array.from({ length: PRODUCERS }, () => pool.connect()));
    const payloadOf = payloadsOf(count);
    let next = 0;
    const produce = async (client: pg.PoolClient) => {
      while (next < count) {
        const payload = payloadOf(next++);
        await client.query('begin');
        await queue.add('rerunnable', payload, { client });
        await client.query('commit');
      }
      client.release();
    };

    const rate = await withOtherWorkers(1, async () => {
      // It shows when the worker is up.
      await contender.add({ n: count });
      await until(() => countNotes() > 0, 20);
      const began = now();
      await Promise.all(clients.map(produce));
      const took = now() - began;
      await untilSettled(contender);
      await checkEachRanOnce(count);
      return (count / took) * 1000;
    });
    await Promise.all([queue.close(), pool.end()]);
    return rate;
  };
}
