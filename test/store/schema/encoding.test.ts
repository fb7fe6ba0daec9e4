import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsServer } from '../../support/needs.ts';
import { DATABASE_URL, project } from '../../support/project.ts';

async function projectIn(t, encoding, tasks = {}) {
  const admin = project(t);
  await admin.sql(`create database ${admin.schema} encoding '${encoding}' locale 'C' template template0`);
  return project(t, tasks, new URL(admin.schema, DATABASE_URL).href);
}

for (const encoding of ['SQL_ASCII', 'LATIN1']) {
  test(`a ${encoding} database is refused, and nothing is created in it`, needsServer, async (t) => {
    const app = await projectIn(t, encoding);
    await assert.rejects(app.add('a'), new RegExp(`needs a UTF8 database.* this one is ${encoding}\\. Make one with`));
    assert.deepEqual(await app.sql('select from pg_namespace where nspname = $1', [app.schema]), []);
  });
}
