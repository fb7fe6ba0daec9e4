import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { needsServer } from '../../support/needs.ts';
import { project, ROOT, taskModule } from '../../support/project.ts';
import { proxy } from '../../support/proxy.ts';
import { until } from '../../support/until.ts';

test('metrics count attempts by outcome and cause, their times, the queues and child restarts', async (t) => {
  const app = project(t, { ok: '() => sleep(30)', fails: '() => { throw 1; }', crashes: '() => process.exit(1)' });
  await app.add('ok', {}, { queue: 'a "b"\\', runAt: new Date(Date.now() - 60_000) });
  await app.queue.pause('a "b"\\');
  const worker = await app.worker({ metrics: 0, maxAttempts: 2, retryBase: '1ms' });
  for (const task of ['crashes', 'ok', 'fails']) await app.run(task);
  const text = await until('all are counted', async () => {
    const found = await (await fetch(worker.metricsUrl)).text();
    return found.includes('outcome="failed"') && found;
  });
  for (const line of [
    /^runner_attempts_total{task="ok",outcome="completed",cause=""} 1$/m,
    /^runner_attempts_total{task="fails",outcome="retrying",cause="error"} 1$/m,
    /^runner_attempts_total{task="crashes",outcome="crashed",cause="crash"} 1$/m,
    /^runner_run_seconds_bucket{le="0.005",task="ok"} 0$/m,
    /^runner_run_seconds_count{task="ok"} 1$/m,
    /^runner_wait_seconds_count{task="fails"} 2$/m,
    /^runner_child_restarts_total 1$/m,
    /^runner_queue_jobs{queue="a \\"b\\"\\\\",state="due"} 1$/m,
    /^runner_queue_age_seconds{queue="a .*"} \d{2,3}\./m,
    /^runner_queue_paused{queue="default"} 0$/m,
  ]) {
    assert.match(text, line);
  }
  await worker.stop();
  await assert.rejects(fetch(worker.metricsUrl));
});

test('a worker is ready only while it can take jobs, and healthy throughout', needsServer, async (t) => {
  const app = project(t, { held: "async () => { note('started'); await gate('go'); }" });
  const link = await proxy(t);
  const worker = await app.workerProcess(['--metrics', '0', '--lease', '1s'], { env: { DATABASE_URL: link.url } });
  await worker.said('Metrics are at');
  const [url] = /http:\S+(?=\/metrics)/.exec(worker.output());
  const answers = async (path) =>
    fetch(`${url}/${path}`).then(async (response) => `${response.status} ${await response.text()}`.trim());
  const becomes = async (expected) => {
    await until(`it is ${expected}`, async () => (await answers('readyz')) === expected);
    assert.equal(await answers('healthz'), '200 ok');
  };
  await becomes('200 ok');
  link.refusing = true;
  link.cutAll();
  await becomes('503 the database cannot be reached');
  assert.match(await answers('metrics'), /^200 .*runner_slots/s);
  link.refusing = false;
  await becomes('200 ok');
  await app.add('held');
  await app.noted('started');
  process.kill(worker.pid, 'SIGTERM');
  await becomes('503 stopping');
});

test('with OpenTelemetry, one trace runs from add through each attempt, its own spans and what it chains', async (t) => {
  const app = project(t, { crashes: '() => process.exit(1)' });
  symlinkSync(join(ROOT, 'node_modules/@opentelemetry'), app.path('node_modules/@opentelemetry'));
  app.write(
    'tracing.cjs',
    `const { NodeTracerProvider, SimpleSpanProcessor } = require('@opentelemetry/sdk-trace-node');
    const exporter = { export(spans, done) {
      for (const span of spans) require('probe').note('spans', { ...span.spanContext(), name: span.name, parent: span.parentSpanContext?.spanId, status: span.status, attributes: span.attributes });
      done({ code: 0 });
    }, shutdown: async () => {} };
    new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();`,
  );
  const api = "import { trace } from '@opentelemetry/api';";
  app.write(
    'runners/a.js',
    taskModule("(_, ctx) => { trace.getTracer('app').startSpan('inside').end(); ctx.enqueue('crashes'); }", api),
  );
  app.write(
    'request.js',
    `${api} import { Queue } from 'pg-runner';
    await trace.getTracer('app').startActiveSpan('request', (span) => new Queue().add('a').then(() => span.end()));`,
  );
  const env = { NODE_OPTIONS: `--require ${app.path('tracing.cjs')}` };
  await app.workerProcess([], { env });
  await app.node(['request.js'], { env });
  const spans = await app.noted('spans', 5);
  const parents = Object.fromEntries(
    spans.map(({ name, parent }) => [name, spans.find(({ spanId }) => spanId === parent)?.name]),
  );
  assert.deepEqual(parents, {
    request: undefined,
    'send a': 'request',
    'process a': 'send a',
    inside: 'process a',
    'process crashes': 'process a',
  });
  assert.equal(new Set(spans.map(({ traceId }) => traceId)).size, 1);
  const { status, attributes } = spans.find(({ name }) => name === 'process crashes');
  assert.deepEqual([status.code, attributes['runner.cause']], [2, 'crash']);
});

test('without it, no job carries a trace, and its code is not loaded', async (t) => {
  const app = project(t, { a: '() => 1' });
  app.write(
    'all.cjs',
    `const { Queue, Worker } = require('pg-runner');
    const worker = new Worker({ concurrency: 1, logLevel: 'silent' });
    new Queue().add('a').then(() => worker.start()).then(() => worker.idle()).then(() => worker.stop())
      .then(() => console.log(['pino', 'opentelemetry'].map((name) => Object.keys(require.cache).join().includes(name)).join()));`,
  );
  assert.equal((await app.node(['all.cjs'])).stdout, 'true,false');
  assert.deepEqual(await app.sql('select status, options from runner.jobs'), [{ status: 'completed', options: null }]);
});
