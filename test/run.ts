// `npm test [-- PATTERN]`: runs the test files whose paths match, on a throwaway database.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { run } from 'node:test';
import { spec } from 'node:test/reporters';
import { fileURLToPath } from 'node:url';
import { globSync } from 'tinyglobby';
import { Database } from '../dist/store/connection/database.js';
import { findPostgres, startPostgres } from './support/postgres.ts';

async function startEmbedded() {
  const folder = mkdtempSync(join(tmpdir(), 'pg-runner-test-'));
  const database = new Database({ kind: 'embedded', folder, schema: 'runner' }, { connections: 1, queryTimeout: 1000 });
  // The server stays up for as long as this is open.
  const client = await database.connect();
  return {
    url: `postgres://postgres@/postgres?host=${encodeURIComponent(folder)}`,
    remove: () => client.end().then(() => rmSync(folder, { recursive: true, force: true })),
  };
}

for (const name of Object.keys(process.env))
  if (/^(RUNNER_|PG[A-Z]|DATABASE_URL$|NODE_ENV$)/.test(name)) delete process.env[name];
// The tests neither read nor fill the user's own cache.
const cache = mkdtempSync(join(tmpdir(), 'pg-runner-test-cache-'));
process.env.XDG_CACHE_HOME = cache;

const hasServer = findPostgres() !== undefined && process.env.TEST_EMBEDDED === undefined;
const database = hasServer ? await startPostgres(['max_connections=300']) : await startEmbedded();
process.env.TEST_DATABASE_URL = database.url;
if (!hasServer) process.env.TEST_EMBEDDED = '1';

const pattern = new RegExp(process.argv[2] ?? '');
const cwd = fileURLToPath(new URL('.', import.meta.url));
const files = globSync('**/*.test.ts', { cwd, absolute: true }).filter((file) => pattern.test(file.slice(cwd.length)));
const skipped: string[] = [];
if (files.length === 0) process.exitCode = 1;

try {
  // The embedded database runs one statement at a time, so one file's bulk work would starve another's short leases.
  const tests = run({ files: files.sort(), concurrency: hasServer ? 2 : 1, timeout: 600_000 })
    .on('test:fail', () => {
      process.exitCode = 1;
    })
    .on('test:pass', ({ name, skip }) => {
      if (skip) skipped.push(`  ${name}: ${skip}`);
    });
  await pipeline(tests, new spec(), process.stdout, { end: false });
} finally {
  await database.remove();
  rmSync(cache, { recursive: true, force: true, maxRetries: 5 });
}

if (!hasServer) console.log('\nThe tests ran on the embedded database, not on a Postgres server.');
if (skipped.length > 0) {
  console.log(`\nSkipped:\n${skipped.join('\n')}`);
  if (process.env.TEST_NO_SKIPS) process.exitCode = 1;
}
