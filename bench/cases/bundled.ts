// A script that is bundled, stores one row and exits, as a serverless function does on a cold start.
import { join } from 'node:path';
import { build } from 'esbuild';
import { execaSync } from 'execa';
import pg from 'pg';
import type { Contender, Setup } from '../contenders/contender.ts';
import { medianTime } from './interfaces.ts';

const ADD = `import { Queue } from 'pg-runner';
  const queue = new Queue();
  queue.add('plain', { n: 1 }).then(() => queue.close());`;

const INSERT = `import pg from 'pg';
  const client = new pg.Client(process.env.DATABASE_URL);
  client.connect().then(() => client.query('insert into bare values ($1)', [{ n: 1 }])).then(() => client.end());`;

/** The median milliseconds from its start to its exit. A first run, which may create the schema, is not timed. */
async function timeBundle(contents: string, times: number, { databaseUrl }: Setup): Promise<number> {
  const outfile = join(process.env.BENCH_NOTES as string, 'bundle.cjs');
  const stdin = { contents, resolveDir: import.meta.dirname };
  await build({ stdin, outfile, bundle: true, minify: true, platform: 'node', logLevel: 'error' });
  const run = () => execaSync(process.execPath, [outfile], { env: { DATABASE_URL: databaseUrl } });
  run();
  return medianTime(times, run);
}

export function bundledAdd(_: Contender, times: number, setup: Setup): Promise<number> {
  return timeBundle(ADD, times, setup);
}

export async function bundledInsert(_: Contender, times: number, setup: Setup): Promise<number> {
  const client = new pg.Client(setup.databaseUrl);
  await client.connect();
  await client.query('create table bare (payload jsonb)');
  await client.end();
  return timeBundle(INSERT, times, setup);
}
