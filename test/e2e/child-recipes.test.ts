// Runs the examples about shared children and a child's life, with the real packages.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { addAll, outcomesOf, range } from '../pool/shared/jobs.ts';
import { examples, linkPackages } from '../support/examples.ts';
import { findProgram, needsProgram, needsServer } from '../support/needs.ts';
import { until } from '../support/until.ts';

async function serve(t, handle): Promise<string> {
  const server = createServer(handle).listen(0, '127.0.0.1');
  t.after(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `127.0.0.1:${server.address().port}`;
}

/** The page's examples, without the files that the test has no use for. */
function only(t, page, unwanted, packages) {
  const app = examples(t, page);
  for (const file of unwanted) rmSync(app.path(file));
  linkPackages(app, ...packages);
  return app;
}

async function stop({ pid, exited }) {
  process.kill(pid, 'SIGTERM');
  assert.equal((await exited).exitCode, 0);
}

test('one slot has hundreds of webhooks in flight, and one that gets no answer times out alone', async (t) => {
  const app = only(t, 'docs/shared-children.md', ['runners/track.ts'], []);
  const held = [];
  const host = await serve(t, async (request, response) => held.push([await text(request), response]));
  const hook = (body) => ({ url: `http://${host}/`, body: `${body}` });
  const ids = await addAll(app, 'webhook', range(200).map(hook));
  await app.worker({ killGrace: '10s' });
  await until('all are in flight', () => held.length === 200);
  const silent = await app.add('webhook', hook('silent'), { timeout: '100ms', retryDelay: '1h' });
  assert.equal((await app.job(silent, 'timed out', ({ error }) => error)).error.cause, 'timeout');
  for (const [body, response] of held) response.end(`got ${body}`);
  const jobs = await Promise.all(ids.map(app.finished));
  assert.deepEqual([outcomesOf(jobs), jobs[7].result], [{ 'completed 1': 200 }, 'got 7']);
});

test('a batch is one insert, and one bad row fails one job', needsServer, async (t) => {
  const app = only(t, 'docs/shared-children.md', [], ['dataloader', 'pg']);
  const named = (count) => range(count).map((n) => ({ name: `event ${n}` }));
  const counts = async () =>
    (await app.sql('select count(*)::int as rows, count(distinct xmin::text)::int as inserts from runner.events'))[0];
  await addAll(app, 'track', named(300));
  await app.sql('create table runner.events (id bigint primary key, name text not null)');
  await app.workerProcess([], { env: { PGOPTIONS: `-c search_path=${app.schema}` } });
  await app.drained();
  assert.deepEqual(await counts(), { rows: 300, inserts: 1 });

  const ids = await addAll(app, 'track', named(100).with(41, { name: null }));
  const jobs = await Promise.all(ids.map(app.finished));
  assert.deepEqual(outcomesOf(jobs), { 'completed 1': 99, 'failed 1 error': 1 });
  assert.match(jobs[41].error.message, /not-null/);
  assert.equal((await counts()).rows, 399);
});

test('a browser is launched once for many jobs, and leaves no folder behind', needsProgram('chromium'), async (t) => {
  const app = only(t, 'docs/children.md', ['runner.config.ts', 'runners/import.ts'], ['playwright-core']);
  const profiles = () => readdirSync(app.path('tmp')).filter((name) => name.includes('profile'));
  const seen = new Set();
  mkdirSync(app.path('tmp'));
  const env = { CHROMIUM: findProgram('chromium'), TMPDIR: app.path('tmp') };
  const worker = await app.workerProcess(['--concurrency', '2'], { env });
  for (const n of range(3)) {
    assert.deepEqual(
      (await app.run('pdf', { html: `<h1>${n}</h1>`, path: `${n}.pdf` }, { maxAttempts: 1 })).errors,
      [],
    );
    assert.match(readFileSync(app.path(`${n}.pdf`), 'latin1'), /^%PDF/);
    for (const name of profiles()) seen.add(name);
  }
  await stop(worker);
  assert.deepEqual([seen.size, profiles()], [1, []]);
});

test("Sentry gets a task's own events and the worker's dead letters, though the worker stops at once", async (t) => {
  const app = only(t, 'docs/children.md', ['runners/pdf.ts'], ['@sentry']);
  app.write('runners/crashes.js', "export default () => process.kill(process.pid, 'SIGKILL');");
  let received = '';
  const host = await serve(t, async (request, response) => {
    const body = await text(request);
    received += body;
    response.end('{}');
  });
  await app.add('import', { rows: [] });
  const id = await app.add('crashes');
  const env = { SENTRY_DSN: `http://key@${host}/1` };
  const { exitCode, all } = await app.cli(['start', '--once', '--concurrency', '2'], { env, all: true });
  assert.equal(exitCode, 0, all);
  for (const part of ['An import had no rows', 'WorkerCrashedError', '"cause":"crash"', `"jobId":"${id}"`])
    assert.ok(received.includes(part), part);
});
