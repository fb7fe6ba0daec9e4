// The disk that a job takes, in tables and indexes.
import pg from 'pg';
import type { Contender, Setup } from '../../contenders/contender.ts';
import { payloadsOf } from '../jobs.ts';
import { checkEachRanOnce, until } from '../notes.ts';

/** A vacuum after each lets the next reuse the space of dead rows, as autovacuum does in a steady flow. */
const WAVES = 10;
const ALL_TABLES = 'select sum(pg_total_relation_size(relid)) from pg_stat_user_tables';

/** Bytes for each job that is waiting, and for each that has run once. */
export async function size(contender: Contender, count: number, setup: Setup) {
  const admin = new pg.Pool({ connectionString: setup.databaseUrl });
  const bytes = async () => Number((await admin.query(ALL_TABLES)).rows[0].sum);
  const payloadOf = payloadsOf(count, setup);
  const perWave = count / WAVES;
  const add = (wave: number) =>
    contender.addMany(Array.from({ length: perWave }, (_, i) => payloadOf(wave * perWave + i)));
  const settle = () => until(contender.isSettled, 20).then(() => admin.query('vacuum'));

  const empty = await bytes();
  await add(0);
  const waiting = ((await bytes()) - empty) / perWave;
  await contender.startWorker();
  await settle();
  // What the first wave leaves includes room for dead rows, which does not grow with the jobs that are kept.
  const first = await bytes();
  for (let wave = 1; wave < WAVES; wave++) await add(wave).then(settle);
  const kept = ((await bytes()) - first) / (count - perWave);
  await Promise.all([admin.end(), checkEachRanOnce(count)]);
  return { waiting, kept };
}
