import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { globSync } from 'tinyglobby';
import { inSchema } from '../../../dist/store/connection/session.js';
import { RELEASE } from '../../../dist/store/schema/sql-files.js';
import { project, ROOT } from '../../support/project.ts';

const FOLDER = join(ROOT, 'src/store/functions');
const files = globSync('**/*.sql', { cwd: FOLDER, absolute: true }).map((path) => ({
  name: basename(path, '.sql'),
  sql: readFileSync(path, 'utf8').replace(/--.*/g, ''),
}));

test('the functions have not changed without a new version', () => {
  const { version, sql } = RELEASE.functions;
  const hash = createHash('sha256').update(sql).digest('hex').slice(0, 32);
  assert.equal(
    JSON.parse(readFileSync(join(FOLDER, 'versions.json'), 'utf8'))[version],
    hash,
    `The functions have changed. Add "${version + 1}": "${hash}" to src/store/functions/versions.json`,
  );
});

test('each function is in one file, which is named for it', () => {
  for (const { name, sql } of files) {
    const created = [...sql.matchAll(/create or replace function runner\.(\w+)/g)].map((match) => match[1]);
    assert.deepEqual([...new Set(created)], [name]);
  }
  assert.equal(new Set(files.map(({ name }) => name)).size, files.length);
});

test('no function reads a clock that TestQueue cannot move', () => {
  const readers = files.filter(({ sql }) => /(?<!runner\.)\b(now|\w+_timestamp)\(\)|current_timestamp/.test(sql));
  assert.deepEqual(readers.map(({ name }) => name).sort(), ['clock_timestamp', 'now']);
});

test("the functions pass Postgres's checks, which installing skips, and the clock is inlined", async (t) => {
  const app = project(t);
  await app.queue.stats();
  await app.sql(inSchema(RELEASE.functions.sql, app.schema));
  const plan = await app.sql('explain verbose select runner.now(), runner.clock_timestamp()');
  assert.equal(plan[1]['QUERY PLAN'].trim(), 'Output: now(), clock_timestamp()');
});

test("a first installation does not overwrite the application's function of the same name", async (t) => {
  const app = project(t);
  await app.sql(`create schema ${app.schema};
    create function runner.now() returns timestamptz language sql as $$ select timestamptz 'epoch' $$`);
  await assert.rejects(app.add('a'), /function "now" already exists/);
  assert.deepEqual(await app.sql('select runner.now()'), [{ now: new Date(0) }]);
});
