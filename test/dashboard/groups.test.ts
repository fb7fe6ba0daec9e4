import assert from 'node:assert/strict';
import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { describeFailure, withFrames } from '../../dist/job/errors/capture.js';
import { errorGroup } from '../../dist/job/errors/group.js';
import { dumpFor, readByRelease } from '../store/schema/released/contents.ts';
import { dashboardOf } from '../support/dashboard.ts';
import { needsServer } from '../support/needs.ts';
import { project, ROOT, taskModule } from '../support/project.ts';
import { SEED } from '../support/property.ts';
import { until } from '../support/until.ts';

const thrownAt = (message: string, frame = '/app/runners/a.ts:3:9') =>
  errorGroup({ cause: 'error', error: withFrames(describeFailure('Error', message), `    at run (${frame})`) });

test('the data in a message does not change its group', () => {
  const data = fc.oneof(
    fc.uuid(),
    fc.emailAddress(),
    fc.ipV4(),
    fc.webUrl(),
    fc.nat(999).map(String),
    fc.stringMatching(/^cus_[A-Za-z]{14}$/),
    fc.stringMatching(/^\/tmp\/[a-z]{3,8}-[A-Za-z]{6}$/),
    fc.stringMatching(/^[1-9]\d{0,2} [A-Z][a-z]{3,9} Street, [A-Z][a-z]{3,9}$/),
    fc.stringMatching(/^"[a-z ]{1,20}"$/),
  );
  const groupWith = (value, job) => thrownAt(`Cannot bill ${value} today (job ${job})`);
  fc.assert(
    fc.property(data, fc.nat(999), (value, job) => groupWith(value, job) === groupWith('1', 1)),
    { seed: SEED, numRuns: 500 },
  );
});

test('a status, a name in the schema, the last words and the place each do, but not the release', () => {
  const long = `select ${'a, '.repeat(2000)}b from t`;
  const groups = [
    ...['HTTP 404', 'HTTP 503', 'column "a" does not exist', 'column "b" does not exist'].map((text) => thrownAt(text)),
    thrownAt(`${long} - deadlock detected`),
    thrownAt(`${long} - permission denied`),
    thrownAt('HTTP 404', '/app/runners/a.ts:4:9'),
  ];
  assert.equal(new Set(groups).size, groups.length);
  assert.equal(thrownAt('x', '/srv/r1/runners/a.ts:3:9'), thrownAt('x', 'file:///srv/r2/runners/a.ts:3:9'));
});

/** Each fails in the way that its payload's `how` names, with other data for each `n`, and always at one line. */
const REAL = {
  fetch: [
    ['reset', 'redirects', 'tls'],
    '({ how, n, port }) => fetch((how === "tls" ? "https" : "http") + "://127.0.0.1:" + port + "/" + how + "?" + n)',
  ],
  pg: [
    ['unique', 'column', 'cast', 'relation'],
    `async ({ how, n }) => { await pool.query({
      unique: 'create temp table t (id int primary key) on commit drop; insert into t values (' + n + '), (' + n + ')',
      column: 'select nope, ' + n, cast: "select 'x" + n + "'::int", relation: 'select ' + n + ' from nope' }[how]); }`,
  ],
  files: [
    ['missing', 'folder'],
    'async ({ how }, { tmpDir }) => { await readFile(how === "missing" ? tmpDir + "/" + Math.random() : tmpDir); }',
  ],
  zod: [
    ['email', 'items'],
    `({ how, n }) => z.object({ email: z.email(), items: z.array(z.number()) })
      .parse(how === 'email' ? { email: 'x' + n, items: [] } : { email: 'a@example.com', items: Array(n + 1).fill('x') })`,
  ],
  subprocess: [
    ['exit 1', 'exit 2', 'kill -9 $$'],
    'async ({ how }, { tmpDir }) => { await execa("sh", ["-c", "echo " + tmpDir + " >&2; " + how]); }',
  ],
} as const;

test('real errors make one group for each cause', needsServer, async (t) => {
  const server = createServer(({ url, socket }, response) =>
    url.startsWith('/reset') ? socket.resetAndDestroy() : response.writeHead(302, { location: url }).end(),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const app = project(t);
  for (const name of ['pg', 'execa']) symlinkSync(join(ROOT, 'node_modules', name), app.path(`node_modules/${name}`));
  const imports = `import pg from 'pg'; import { execa } from 'execa'; import { z } from 'zod';
    import { readFile } from 'node:fs/promises';
    const pool = new pg.Pool({ connectionString: ${JSON.stringify(app.databaseUrl)} });`;
  const { port } = server.address() as { port: number };
  for (const [task, [ways, source]] of Object.entries(REAL)) {
    app.write(`runners/${task}.js`, taskModule(source, imports));
    await app.queue.addMany(ways.flatMap((how) => [0, 1, 2, 3].map((n) => ({ task, payload: { how, n, port } }))));
  }
  await app.worker({ maxAttempts: 1, logLevel: 'silent' });
  await app.drained();
  const { api } = await dashboardOf(app);
  const { items } = await api('dead');
  const found = [];
  for (const { task, group } of items)
    found.push(`${task}: ${(await app.queue.list({ task, group })).map(({ payload }) => payload.how)}`);
  const expected = Object.entries(REAL).flatMap(([task, [ways]]) =>
    ways.map((how) => `${task}: ${Array(4).fill(how)}`),
  );
  assert.deepEqual(found.sort(), expected.sort());
  const errors = items.map(({ error }) => error).join('\n');
  assert.match(errors, /^TypeError: fetch failed ← Error: read ECONNRESET$/m);
  assert.match(errors, /column "nope" does not exist \(42703\)/);
  assert.match(items.find(({ task }) => task === 'pg').place, /^pg\.js:\d+$/);
});

test('many wordings from one place are one group, which lists its messages', async (t) => {
  const app = project(t, { a: "(name) => { throw new NoRetryError('no account for ' + name); }" });
  const names = [...'abcdefghijkl'].map((letter) => letter.repeat(4));
  await app.queue.addMany([...names, 'aaaa'].map((payload) => ({ task: 'a', payload })));
  await app.worker({ logLevel: 'silent' });
  await app.drained();
  const { api } = await dashboardOf(app);
  const [{ group, count }, ...others] = (await api('dead')).items;
  assert.deepEqual([count, others, (await app.queue.list({ group })).length], [13, [], 13]);
  const { items } = await api(`dead/messages?task=a&group=${group}`);
  assert.deepEqual([items.length, items[0].text, items[0].count], [12, 'NoRetryError: no account for aaaa', 2]);
});

test('the counts of groups follow retries, purges, expiry and deletions by hand', async (t) => {
  const app = project(t, { a: "() => { throw new Error('down'); }", b: '() => process.exit(1)' });
  await app.worker({ maxAttempts: 2, retryBase: '1ms', logLevel: 'silent' });
  const { api } = await dashboardOf(app);
  const counts = async () => {
    await app.drained();
    return (await api('dead')).items.map(({ count }) => count);
  };
  const added = await app.queue.addMany([...Array(6).fill({ task: 'a' }), { task: 'b' }, { task: 'b' }]);
  assert.deepEqual(await counts(), [6, 2]);
  await app.queue.retryAll({});
  assert.deepEqual(await counts(), [6, 2]);
  await app.queue.purge(added[0].id);
  await app.sql('delete from runner.finished_jobs where id = $1', [added[1].id]);
  await app.sql('update runner.finished_jobs set expires_at = now() where id = $1', [added[2].id]);
  await until('it is pruned', async () => !(await app.queue.get(added[2].id)));
  assert.deepEqual(await counts(), [3, 2]);
  await app.sql('truncate runner.finished_jobs');
  assert.deepEqual(await counts(), []);
});

test('the dead letters that 0.1.0 stored are grouped too', async (t) => {
  const app = project(t);
  await app.sql(dumpFor(app.schema));
  await app.cli(['migrate', '--force']);
  const { items } = await (await dashboardOf(app)).api('dead');
  const grouped = [];
  for (const { task, group } of items) grouped.push(...(await app.queue.list({ task, group })));
  const dead = readByRelease().jobs.filter(({ status }) => ['failed', 'crashed'].includes(status));
  assert.ok(dead.length > 1);
  assert.deepEqual(grouped.map(({ id }) => id).sort(), dead.map(({ id }) => id).sort());
});
