import DataLoader from 'dataloader';
import pg from 'pg';
import { task } from 'pg-runner';
import { insertRows } from './_work.js';

const pool = new pg.Pool({ connectionString: process.env.RUNNER_DATABASE_URL });
const rows = new DataLoader(
  async (payloads: readonly object[]) => {
    await insertRows(pool, payloads);
    return payloads.map(() => null);
  },
  { cache: false },
);

export default task({ perChild: 5000, run: (payload: object) => rows.load(payload), teardown: () => pool.end() });
