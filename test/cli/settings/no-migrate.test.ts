import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Queue } from 'pg-runner';
import { project } from '../../support/project.ts';

const BEHIND = /is missing or behind, and migrating is turned off\. Run "runner migrate"/;

test('with migrating off, nothing creates the schema but runner migrate', async (t) => {
  const app = project(t, { a: '() => 1' });
  const queue = new Queue({ databaseUrl: app.databaseUrl, schema: app.schema, migrate: false });
  app.onEnd(() => queue.close());
  await assert.rejects(queue.add('a'), { name: 'DatabaseError', message: BEHIND });
  await assert.rejects(app.worker({ migrate: false }), BEHIND);
  const assertRefused = async (args, env = {}) => {
    const { exitCode, stderr } = await app.cli(args, { env });
    assert.equal(exitCode, 1);
    assert.match(stderr, BEHIND);
  };
  await assertRefused(['start', '--no-migrate']);
  await assertRefused(['migrate', '--no-migrate']);
  await assertRefused(['enqueue', 'a'], { RUNNER_MIGRATE: 'false' });
  app.write('runner.config.js', 'export default { migrate: false };');
  await assertRefused(['stats']);
  assert.deepEqual(await app.sql('select 1 from pg_namespace where nspname = $1', [app.schema]), []);

  assert.equal((await app.cli(['migrate'], { env: { RUNNER_MIGRATE: 'false' } })).exitCode, 0);
  const { id } = await queue.add('a');
  await app.cli(['start', '--once']);
  assert.equal(await queue.result(id), 1);
});

test('a schema that is behind is left as it is', async (t) => {
  const app = project(t);
  await app.add('a');
  await app.sql('delete from runner.runner_migrations where file = (select max(file) from runner.runner_migrations)');
  const before = await app.sql('select * from runner.runner_migrations');
  assert.match((await app.cli(['stats', '--no-migrate'])).stderr, BEHIND);
  assert.deepEqual(await app.sql('select * from runner.runner_migrations'), before);
});

test("a task's new Queue() keeps to its worker's setting", async (t) => {
  const app = project(t, {
    other: "async ({ schema }) => new (await import('pg-runner')).Queue({ schema }).stats()",
  });
  const id = await app.add('other', { schema: `${app.schema}_other` }, { maxAttempts: 1 });
  await app.worker({ migrate: false });
  assert.match((await app.finished(id)).error.message, BEHIND);
});
