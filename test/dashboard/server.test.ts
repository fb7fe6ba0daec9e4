import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { dashboardOf } from '../support/dashboard.ts';
import { project } from '../support/project.ts';
import { until } from '../support/until.ts';

const TOKEN = 'sixteen-letters-or-more';
const JSON_TYPE = { 'content-type': 'application/json' };

/** `fetch` would not let a test set Host. */
function ask(url, headers = {}, body?): Promise<{ status: number; headers; json }> {
  return new Promise((resolve, reject) => {
    request(url, { method: body ? 'POST' : 'GET', headers }, async (response) => {
      const content = await text(response);
      resolve({
        status: response.statusCode,
        headers: response.headers,
        json: content.startsWith('{') && JSON.parse(content),
      });
    })
      .on('error', reject)
      .end(body && JSON.stringify(body));
  });
}

test('it answers only to loopback names, and changes nothing for another site', async (t) => {
  const app = project(t);
  const id = await app.add('a');
  const url = await dashboardOf(app);
  const cancel = `${url}/api/jobs/${id}/cancel`;
  assert.match(url, /^http:\/\/127\.0\.0\.1:/);
  assert.match((await ask(url)).headers['content-security-policy'], /default-src 'self'; frame-ancestors 'none'/);
  assert.equal((await ask(`${url}/api/jobs`, { host: 'localhost:9' })).status, 200);
  for (const host of ['rebound.example', '127.0.0.1.example', 'localhost.example:80']) {
    assert.equal((await ask(`${url}/api/jobs`, { host })).status, 403, host);
  }
  for (const headers of [
    { ...JSON_TYPE, origin: 'http://other.example' },
    { ...JSON_TYPE, origin: 'http://127.0.0.1:1' },
    { ...JSON_TYPE, origin: 'null' },
    { 'content-type': 'text/plain' },
  ]) {
    assert.equal((await ask(cancel, headers, {})).status, 403);
  }
  assert.equal((await ask(cancel)).status, 404);
  assert.equal((await app.queue.get(id)).status, 'pending');
  assert.equal((await ask(cancel, { ...JSON_TYPE, origin: url }, {})).status, 200);
  assert.deepEqual((await ask(cancel, JSON_TYPE, {})).json, {
    error: `Job ${id} is cancelled. Only an unfinished job can be cancelled`,
  });
});

test('any other address needs a token, which then guards all data and is never printed', async (t) => {
  const app = project(t);
  for (const args of [
    ['dashboard', '--host', '0.0.0.0'],
    ['start', '--dashboard', '0', '--dashboard-host', '0.0.0.0'],
  ]) {
    const { exitCode, stderr } = await app.cli(args);
    assert.deepEqual([exitCode, /RUNNER_DASHBOARD_TOKEN/.test(stderr)], [2, true]);
  }
  assert.doesNotMatch((await app.cli(['dashboard', '--token', 'hunter2'])).stderr, /hunter2/);
  const url = await dashboardOf(app, [], { RUNNER_DASHBOARD_TOKEN: TOKEN });
  const statusWith = async (token?) =>
    (await ask(`${url}/api/overview`, { host: 'jobs.example', ...(token && { authorization: `Bearer ${token}` }) }))
      .status;
  assert.deepEqual([await statusWith(), await statusWith(`${TOKEN}x`), await statusWith(TOKEN)], [401, 401, 200]);
});

test('start --dashboard serves it beside the worker, as the config file can ask, and a port in use is reported', async (t) => {
  const app = project(t, { a: '() => 1' });
  app.write('runner.config.ts', 'export default { dashboard: 0 };');
  const worker = await app.workerProcess();
  const [url, port] = /http:\S+:(\d+)/.exec(worker.output());
  await app.run('a');
  await until('it has counted the job', async () => (await ask(`${url}/api/overview`)).json.statuses.completed === 1);
  assert.match(
    (await app.cli(['start', '--dashboard', port])).stderr,
    /^error: Cannot serve the dashboard: .*EADDRINUSE/,
  );
  process.kill(worker.pid, 'SIGTERM');
  assert.equal((await worker.exited).exitCode, 0);
});

test('paging finds every match once, however far back, and bad input is refused by name', async (t) => {
  const app = project(t);
  const added = await app.queue.addMany(
    Array.from({ length: 25_000 }, (_, n) => ({ task: n < 60 || n % 5000 === 0 ? 'rare' : 'common' })),
  );
  const url = await dashboardOf(app);
  const found = [];
  for (let before = ''; before !== null; ) {
    const { items, next } = (await ask(`${url}/api/jobs?task=rare${before && `&before=${before}`}`)).json;
    found.push(...items.map(({ id }) => id));
    before = next;
  }
  assert.deepEqual(
    found,
    added
      .filter((_, n) => n < 60 || n % 5000 === 0)
      .map(({ id }) => id)
      .reverse(),
  );
  for (const [path, status, why] of [
    ['jobs?status=gone', 400, /status must be one of/],
    ['jobs?before=1;drop', 400, /before must be a job id/],
    ['jobs?task=%00', 400, /task must be a name/],
    ['jobs/999999', 404, /no job 999999/],
    ['overview?range=1y', 400, /range must be/],
  ]) {
    const answer = await ask(`${url}/api/${path}`);
    assert.deepEqual([answer.status, why.test(answer.json.error)], [status, true], path);
  }
  assert.equal((await ask(`${url}/api/dead/purge`, JSON_TYPE, {})).status, 400);
});

test("ids in messages do not split a group, and a group's action spares the jobs that have died since", async (t) => {
  const app = project(t, { a: '(message) => { throw new NoRetryError(message); }' });
  const later = await app.add('a', 'job_0 is gone', { queue: 'later' });
  await app.queue.pause('later');
  await app.worker({ logLevel: 'silent' });
  const messages = Array.from({ length: 30 }, (_, n) => [
    `job_${n * 37} is gone`,
    `order ${randomUUID()}`,
    `blob ${randomBytes(20).toString('hex')}`,
  ]);
  await app.queue.addMany(messages.flat().map((payload) => ({ task: 'a', payload })));
  await until('they are dead', async () => (await app.queue.stats()).failed === 90);
  const url = await dashboardOf(app);
  const { items } = (await ask(`${url}/api/dead`)).json;
  assert.deepEqual(
    items.map(({ count }) => count),
    [30, 30, 30],
  );
  await app.queue.resume('later');
  await app.finished(later);
  const { task, group, at } = items.find(({ error }) => error.includes('job_'));
  assert.deepEqual((await ask(`${url}/api/dead/purge`, JSON_TYPE, { task, group, finishedBy: at })).json, {
    count: 30,
  });
  assert.equal((await app.queue.get(later)).status, 'failed');
});

test("a worker's last jobs are in the charts", async (t) => {
  const app = project(t, { a: '() => 1' });
  await app.queue.addMany(Array(5).fill({ task: 'a' }));
  await app.cli(['start', '--once', '--concurrency', '1']);
  assert.deepEqual(await app.sql('select sum(completed)::int from runner.activity'), [{ sum: 5 }]);
});
