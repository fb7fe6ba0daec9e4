import assert from 'node:assert/strict';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { build } from 'esbuild';
import { bareFolder } from '../support/bundle.ts';
import { project, ROOT } from '../support/project.ts';
import { isAlive, until } from '../support/until.ts';

const FILES = { esm: 'index.mjs', cjs: 'index.cjs' };
const ADD = "new Queue().add('a', { n: 1 }).then(({ id }) => console.log(id));";
const PRODUCER = `import { Queue } from 'pg-runner'; ${ADD}`;

/** With only the settings that any bundle for Node needs. */
async function bundle(app, source, format, folder) {
  const outfile = join(folder, FILES[format]);
  const { metafile } = await build({
    stdin: { contents: source, resolveDir: app.folder },
    absWorkingDir: ROOT,
    outfile,
    format,
    bundle: true,
    platform: 'node',
    minify: true,
    metafile: true,
    logLevel: 'silent',
  });
  const [{ bytes, inputs }] = Object.values(metafile.outputs);
  return { outfile, bytes, inputs: Object.keys(inputs) };
}

/** Runs the bundle where there is nothing else. */
async function runAlone(t, app, source, format, env = {}) {
  const cwd = bareFolder(t);
  return app.node([(await bundle(app, source, format, cwd)).outfile], { cwd, env });
}

for (const format of Object.keys(FILES)) {
  test(`as ${format}, a producer adds a job with no node_modules`, async (t) => {
    const app = project(t);
    const { stdout, stderr } = await runAlone(t, app, PRODUCER, format);
    assert.deepEqual([stdout, stderr], ['1', '']);
    assert.deepEqual((await app.queue.get(1)).payload, { n: 1 });
  });

  test(`as ${format}, it defines a task with a schedule, and rebuilds an error as its class though minified`, async (t) => {
    const app = project(t, { a: "() => { throw new NoRetryError('no'); }" });
    await app.worker();
    await app.run('a');
    const source = `import { NoRetryError, Queue, task } from 'pg-runner';
      task({ cron: '@daily', run() {} });
      new Queue().result(1).catch((error) => console.log(error instanceof NoRetryError, String(error)));`;
    const { stdout, stderr } = await runAlone(t, app, source, format);
    assert.equal(stdout, 'true NoRetryError: no', stderr);
  });

  test(`as ${format}, the embedded database and a worker run from the installed package`, async (t) => {
    const app = project(t, { a: '({ n }) => n + 1' });
    const source = `import { Queue, Worker } from 'pg-runner';
      const queue = new Queue(), worker = new Worker({ concurrency: 1, logLevel: 'silent' });
      queue.add('a', { n: 1 }).then(({ id }) => worker.start().then(() => queue.result(id)))
        .then(console.log).finally(() => worker.stop());`;
    const { outfile } = await bundle(app, source, format, app.path('dist'));
    const { stdout, stderr } = await app.node([outfile], { env: { DATABASE_URL: undefined } });
    assert.equal(stdout, '2', stderr);
    const server = Number(readFileSync(app.path('.runner/server.pid'), 'utf8'));
    await until('the embedded database has left', () => !isAlive(server));
  });

  test(`as ${format}, the embedded database and a worker say what they need where it is not installed`, async (t) => {
    const app = project(t);
    const embedded = await runAlone(t, app, PRODUCER, format, { DATABASE_URL: undefined });
    assert.match(embedded.stderr, /UsageError\]?: The embedded database cannot run from a bundle alone.*DATABASE_URL/);
    const worker = await runAlone(t, app, "import { Worker } from 'pg-runner'; new Worker().start();", format);
    assert.match(worker.stderr, /UsageError\]?: A Worker cannot run from a bundle alone.*Install it/);
  });
}

test("as esm, pg can still require Node's modules later on, as it does for TLS", async (t) => {
  const app = project(t);
  const DATABASE_URL = `${app.databaseUrl}${app.databaseUrl.includes('?') ? '&' : '?'}sslrootcert=missing.crt`;
  const { stderr } = await runAlone(t, app, PRODUCER, 'esm', { DATABASE_URL });
  assert.match(stderr, /ENOENT: no such file or directory, open 'missing.crt'/);
});

test("a bundled producer puts the application's trace on its job", async (t) => {
  const app = project(t);
  symlinkSync(join(ROOT, 'node_modules/@opentelemetry'), app.path('node_modules/@opentelemetry'));
  const source = `import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
    import { SpanKind, trace } from '@opentelemetry/api';
    import { Queue } from 'pg-runner';
    const exporter = new InMemorySpanExporter();
    new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
    trace.getTracer('app').startActiveSpan('request', async (request) => {
      await new Queue().add('a');
      const [span] = exporter.getFinishedSpans();
      const isChild = span.parentSpanContext.spanId === request.spanContext().spanId;
      console.log(JSON.stringify({ ...span.spanContext(), isChild, kind: SpanKind[span.kind], attributes: span.attributes }));
    });`;
  const { stdout, stderr } = await runAlone(t, app, source, 'cjs');
  assert.equal(stderr, '');
  const { traceId, spanId, isChild, kind, attributes } = JSON.parse(stdout);
  assert.deepEqual([isChild, kind, attributes['messaging.operation.name']], [true, 'PRODUCER', 'send']);
  const [{ options }] = await app.sql('select options from runner.jobs');
  assert.equal(options.trace.traceparent, `00-${traceId}-${spanId}-01`);
});

for (const [name, source] of [
  ['imports Queue', PRODUCER],
  ['requires the whole package', `const { Queue } = require('pg-runner'); ${ADD}`],
]) {
  test(`a producer that ${name} adds at most 250 KB to pg, and nothing that runs jobs`, async (t) => {
    const app = project(t);
    symlinkSync(join(ROOT, 'node_modules/pg'), app.path('node_modules/pg'));
    const bare = await bundle(app, "import pg from 'pg'; new pg.Client();", 'esm', app.path('bare'));
    const { bytes, inputs } = await bundle(app, source, 'esm', app.path('dist'));
    t.diagnostic(`${bytes - bare.bytes} bytes more than pg's ${bare.bytes}`);
    assert.ok(bytes - bare.bytes <= 250_000);
    const heavy =
      /^dist\/(catalog|child|pool|dashboard|cli|worker\/shift)\b|\/(esbuild|typescript|execa|pino|hono|pglite)\//;
    assert.deepEqual(
      inputs.filter((input) => heavy.test(input)),
      [],
    );
  });
}
