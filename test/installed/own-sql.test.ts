import assert from 'node:assert/strict';
import { test } from 'node:test';
import { build } from 'esbuild';
import { project } from '../support/project.ts';

test("a bundled queue creates its own schema, and runs none of the application's SQL files", async (t) => {
  const app = project(t);
  const customers = `customers_${app.schema}`;
  await app.sql(`create table ${customers} as select 1 as id`);
  app.write('migrations/0001_app.sql', `delete from ${customers};`);
  app.write('api.js', "import { Queue } from 'pg-runner'; console.log((await new Queue().add('x')).id);");
  await build({
    entryPoints: [app.path('api.js')],
    outfile: app.path('dist/api/index.mjs'),
    bundle: true,
    platform: 'node',
    format: 'esm',
    logLevel: 'silent',
  });
  const { stdout, stderr } = await app.node(['dist/api/index.mjs']);
  assert.equal(stdout, '1', stderr);
  assert.deepEqual(await app.sql(`select id from ${customers}`), [{ id: 1 }]);
});
