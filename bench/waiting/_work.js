// What the jobs that wait do, for every contender.
import { record } from '../tasks/_record.js';

/** Calls the job's `url`, if it has one. */
export async function call(payload) {
  await record(payload);
  if (payload.url) await (await fetch(payload.url)).text();
}

/** Inserts a row for each payload, in one statement. */
export async function insertRows(pool, payloads) {
  for (const payload of payloads) record(payload);
  await pool.query('insert into batched select * from unnest($1::integer[], $2::text[])', [
    payloads.map(({ n }) => n),
    payloads.map(({ n }) => `user-${n}@example.com`),
  ]);
}
