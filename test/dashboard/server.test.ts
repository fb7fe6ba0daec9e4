import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { clientOf, dashboardOf } from '../support/dashboard.ts';
import { needsServer } from '../support/needs.ts';
import { project } from '../support/project.ts';
import { until } from '../support/until.ts';

const TOKEN = 'sixteen-letters-or-more';
const JSON_TYPE = { 'content-type': 'application/json' };

/** `fetch` would not let a test set Host. */
function send(url, headers = {}, body?): Promise<{ status: number; headers; json }> {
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

/** Starts a dashboard. `ask` is `send` with its token. */
async function signedInTo(app, flags = []) {
  const dashboard = await dashboardOf(app, flags);
  return { ...dashboard, ask: (url, headers = {}, body?) => send(url, { ...dashboard.signedIn, ...headers }, body) };
}

test('it answers only to loopback names, and changes nothing for another site', async (t) => {
  const app = project(t);
  const id = await app.add('a');
  const { url, ask } = await signedInTo(app);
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
    { ...JSON_TYPE, 'sec-fetch-site': 'same-site' },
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

test('given no token it makes a new one each time, without which nothing can be read or changed', async (t) => {
  const app = project(t);
  const id = await app.add('a');
  const [one, other] = await Promise.all([dashboardOf(app), dashboardOf(app)]);
  assert.match(one.link, /^http:\/\/127\.0\.0\.1:\d+\/#token=[0-9a-f]{32}$/);
  for (const headers of [JSON_TYPE, { ...JSON_TYPE, ...other.signedIn }]) {
    for (const path of ['/api/overview', `/api/jobs/${id}`, '/?path=/api/jobs', '/app.js?path=/api/jobs'])
      assert.equal((await send(one.url + path, headers)).status, 401, path);
    assert.equal((await send(`${one.url}/?path=/api/jobs/${id}/cancel`, headers, {})).status, 401);
  }
  assert.equal((await one.api(`jobs/${id}`)).status, 'pending');
});

test('with --read-only the server refuses every change', async (t) => {
  const app = project(t);
  const id = await app.add('a');
  const { api } = await dashboardOf(app, ['--read-only']);
  for (const [route, body] of [
    [`jobs/${id}/cancel`, {}],
    ['jobs/cancel', { jobs: [`${id}.1`] }],
    ['queues', { name: 'default', paused: true }],
  ] as const)
    await assert.rejects(api(route, body), /403: This dashboard is read-only/);
  assert.equal((await api(`jobs/${id}`)).status, 'pending');
});

test('a token that is given guards all data under any host name, and is never printed', async (t) => {
  const app = project(t);
  assert.doesNotMatch((await app.cli(['dashboard', '--token', 'hunter2'])).stderr, /hunter2/);
  const { url, link } = await dashboardOf(app, [], { RUNNER_DASHBOARD_TOKEN: TOKEN });
  assert.equal(link, url);
  const statusWith = async (token?) =>
    (await send(`${url}/api/overview`, { host: 'jobs.example', ...(token && { authorization: `Bearer ${token}` }) }))
      .status;
  assert.deepEqual([await statusWith(), await statusWith(`${TOKEN}x`), await statusWith(TOKEN)], [401, 401, 200]);
});

test('start --dashboard serves it beside the worker, as the config file can ask, and a port in use is reported', async (t) => {
  const app = project(t, { a: '() => 1' });
  app.write('runner.config.ts', 'export default { dashboard: 0 };');
  const worker = await app.workerProcess();
  const [link, port] = /http:\S+:(\d+)\S+/.exec(worker.output());
  await app.run('a');
  await until('it has counted the job', async () => (await clientOf(link).api('overview')).statuses.completed === 1);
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
  const { url, ask } = await signedInTo(app);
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
  assert.equal((await ask(`${url}/api/jobs/purge`, JSON_TYPE, {})).status, 400);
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
  const { url, ask } = await signedInTo(app);
  const { items } = (await ask(`${url}/api/dead`)).json;
  assert.deepEqual(
    items.map(({ count }) => count),
    [30, 30, 30],
  );
  const { task, group } = items.find(({ error }) => error.includes('job_'));
  const marks = (await ask(`${url}/api/marks?task=${task}&group=${group}`)).json.items;
  await app.queue.resume('later');
  await app.finished(later);
  const jobs = marks.map(({ id, round }) => `${id}.${round}`);
  assert.equal((await ask(`${url}/api/jobs/purge`, JSON_TYPE, { jobs })).json.count, 30);
  assert.equal((await app.queue.get(later)).status, 'failed');
});

test("a worker's last jobs are in the charts", async (t) => {
  const app = project(t, { a: '() => 1' });
  await app.queue.addMany(Array(5).fill({ task: 'a' }));
  await app.cli(['start', '--once', '--concurrency', '1']);
  assert.deepEqual(await app.sql('select sum(completed)::int from runner.activity'), [{ sum: 5 }]);
});

test('a change skips each job that is no longer as it was seen, and says why', async (t) => {
  const app = project(t, { a: '() => { throw new NoRetryError(); }' });
  const worker = await app.worker({ logLevel: 'silent' });
  const dead = [];
  for (const unique of [false, false, false, true]) dead.push((await app.run('a', {}, { unique })).id);
  await app.queue.retry(dead[1]);
  await app.finished(dead[1]);
  await app.queue.purge(dead[2]);
  await worker.stop();
  const holder = await app.add('a', {}, { unique: true });
  const { api } = await dashboardOf(app);
  assert.deepEqual(await api('jobs/retry', { jobs: dead.map((id) => `${id}.1`) }), {
    count: 1,
    skipped: { deleted: 1, 'retried meanwhile': 1, 'another job has the same unique or debounce key': 1 },
    orphans: 0,
  });
  assert.deepEqual((await api('jobs/purge', { jobs: [`${holder}.1`] })).skipped, { 'now pending': 1 });
  await assert.rejects(api(`jobs/${dead[1]}/purge`, { round: 1 }), /409: Job \d+ has been retried meanwhile/);
  assert.equal((await app.queue.get(dead[1])).status, 'failed');
});

test('the charts show the longest single wait, and the period that is under way', async (t) => {
  const app = project(t, { a: '() => 1' });
  const [{ id }] = await app.queue.addMany(Array(30).fill({ task: 'a' }));
  await app.sql(
    "update runner.unfinished_jobs set run_at = now() - interval '3700 s', created_at = '2020-01-01' where id = $1",
    [id],
  );
  await app.cli(['start', '--once', '--concurrency', '1']);
  const { api } = await dashboardOf(app);
  const { activity } = await api('overview?range=1h');
  assert.equal(activity.at(-1).completed + activity.at(-2).completed, 30);
  assert.equal(Math.floor(Math.max(...activity.map(({ longestWait }) => longestWait)) / 100_000), 37);
  assert.deepEqual((await api('overview')).workers, []);
});

test('a large backlog is estimated, and a small queue beside it is counted', async (t) => {
  const app = project(t);
  await app.queue.addMany(Array(3).fill({ task: 'mail', queue: 'small' }));
  await app.add('export', {}, { runAt: new Date(Date.now() - 3_600_000) });
  await app.queue.addMany(Array(40_000).fill({ task: 'export' }));
  const { queues, statuses, estimated } = await (await dashboardOf(app)).api('overview');
  const [large, small] = queues;
  assert.deepEqual([estimated, large.isEstimate, small.isEstimate, small.due], [['pending'], true, false, 3]);
  assert.ok(Math.abs(statuses.pending / 40_000 - 1) < 0.02, `${statuses.pending}`);
  assert.ok(large.age >= 3_600_000);
});

test('the estimate of a backlog misses no task that a producer has taken in turn', needsServer, async (t) => {
  const app = project(t);
  await app.queue.stats();
  // There are as many rounds as pages in the sample.
  await app.sql(`insert into runner.unfinished_jobs (created_at, run_at, task, queue, tiny_payload)
    select now(), now(), 'a', 'queue ' || n / 250 % 2, '{}' from generate_series(0, 74999) as n`);
  const { queues } = await (await dashboardOf(app)).api('overview');
  assert.deepEqual(
    queues.slice(1).map(({ due }) => Math.abs(due / 37_500 - 1) < 0.3),
    [true, true],
  );
});
