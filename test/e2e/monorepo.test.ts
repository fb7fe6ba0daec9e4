// The application in `monorepo/`, with this package installed from its tarball. One install serves all of these tests.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { cpSync, mkdtempSync, readFileSync, realpathSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { Queue, UsageError } from 'pg-runner';
import { bareFolder } from '../support/bundle.ts';
import { needsServer } from '../support/needs.ts';
import { freePort } from '../support/postgres.ts';
import { DATABASE_URL, project, ROOT } from '../support/project.ts';
import { installTool, packBuild, shellIn, USER_ENV } from '../support/tarball.ts';
import { isAlive, until } from '../support/until.ts';

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'pg-runner-monorepo-')));
const path = (name: string) => join(scratch, 'shop', name);
let pnpm: string;

/** Runs a command in a folder of the monorepo, with that package's programs on the PATH. */
const inFolder = (name: string, env = {}) => shellIn(path(name))({ preferLocal: true, env: { ...USER_ENV, ...env } });
const databaseOf = (app) => ({ DATABASE_URL: app.databaseUrl, RUNNER_SCHEMA: app.schema });

before(async () => {
  cpSync(join(ROOT, 'test/e2e/monorepo'), path('.'), { recursive: true });
  cpSync(path('apps/mailer'), path('apps/mailer-jest-29'), { recursive: true, force: false });
  const [tarball, tools] = await Promise.all([packBuild(scratch), installTool(scratch, 'pnpm@10')]);
  renameSync(tarball, path('pg-runner.tgz'));
  pnpm = join(tools, 'pnpm');
  await inFolder('.')`${pnpm} install --prefer-offline --no-frozen-lockfile`;
  await inFolder('.')`tsc -p packages/shared`;
});
after(() => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));

for (const [version, folder] of [
  ['29', 'apps/mailer-jest-29'],
  ['30', 'apps/mailer'],
]) {
  test(`Jest ${version} imports and mocks tasks, runs their jobs, and exits by itself`, async (t) => {
    const run = inFolder(folder, databaseOf(project(t)));
    assert.equal((await run`jest --version`).stdout.split('.')[0], version);
    const { stderr } = await run`jest --runInBand --no-cache`;
    assert.match(stderr, /Tests: +8 passed, 8 total/);
    assert.doesNotMatch(stderr, /did not exit/);
  });
}

describe('bundlers', () => {
  const BUILDS = {
    webpack: `import webpack from 'webpack';
      const output = { path: process.argv[1], filename: 'producer.js' };
      webpack({ mode: 'production', target: 'node', entry: './src/producer.js', output }, (error, stats) => {
        if (error || stats.hasErrors()) throw error ?? new Error(stats.toString('errors-only'));
        // pg draws a warning wherever it is bundled, about its optional pg-native.
        const warnings = stats.compilation.warnings.filter(({ module }) => !/node_modules.pg[^-]/.test(module?.resource));
        console.log(warnings.join('\\n'));
      });`,
    // Vite leaves every package out of a server build, unless it is told to make one that stands alone.
    Vite: `import { build } from 'vite';
      const outDir = process.argv[1];
      await build({ logLevel: 'warn', build: { ssr: 'src/producer.js', outDir, emptyOutDir: true }, ssr: { noExternal: true } });
      (await import('node:fs')).writeFileSync(outDir + '/package.json', '{ "type": "module" }');`,
  };

  for (const [name, script] of Object.entries(BUILDS)) {
    test(`${name} bundles a producer that needs no node_modules`, async (t) => {
      const app = project(t);
      const cwd = bareFolder(t);
      const { all } = await inFolder('apps/scripts')({ all: true })`node --input-type module -e ${script} ${cwd}`;
      assert.equal(all.trim(), '');
      const { stdout, stderr } = await app.node(['producer.js'], { cwd });
      assert.deepEqual([stdout, stderr], ['1', '']);
      assert.deepEqual((await app.queue.get(1)).payload, { order: 1 });
    });
  }
});

describe('Next.js', () => {
  /** Starts a server, which must add a job from a route and count it on a page. */
  async function addThrough(start) {
    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    const server = start({ reject: false, all: true, detached: true }, port);
    let output = '';
    server.all.on('data', (chunk) => (output += chunk));
    try {
      await until('Next.js is ready', () => output.includes('Ready') || server.exitCode !== null);
      const added = await fetch(`${url}/api/orders`, { method: 'POST', body: '{ "order": 1 }' });
      assert.equal(await added.text(), '{"id":"1"}', output);
      assert.match(await (await fetch(url)).text(), /<p>1 pending<\/p>/, output);
      const admin = (role, query, init = {}) =>
        fetch(`${url}/admin/jobs${query}`, { ...init, headers: { cookie: role, 'content-type': 'application/json' } });
      assert.match(await (await admin('role=support', '')).text(), /^<!doctype html>/, output);
      assert.equal((await (await admin('role=support', '?path=/api/jobs/1')).json()).task, 'receipt', output);
      const pause = { method: 'POST', body: '{ "name": "other", "paused": true }' };
      const statuses = [];
      for (const role of ['', 'role=support', 'role=admin'])
        statuses.push((await admin(role, '?path=/api/queues', pause)).status);
      assert.deepEqual(statuses, [403, 403, 200], output);
    } finally {
      if (server.exitCode === null) process.kill(-server.pid, 'SIGKILL');
      await server;
    }
  }

  test('a default build has no warning, and serves', async (t) => {
    const { all } = await inFolder('apps/web')({ all: true })`next build`;
    assert.doesNotMatch(all, /warning/i);
    const traced = readFileSync(path('apps/web/.next/server/app/api/orders/route.js.nft.json'), 'utf8');
    assert.doesNotMatch(traced, /node_modules\/(@electric-sql|@?typescript|execa|pino|hono)\//);
    const run = inFolder('apps/web', databaseOf(project(t)));
    await addThrough((options, port) => run(options)`next start -H 127.0.0.1 -p ${port}`);
  });

  test('next dev starts the embedded database, which the CLI shares', async () => {
    const run = inFolder('apps/web');
    await addThrough((options, port) => run(options)`next dev -H 127.0.0.1 -p ${port}`);
    assert.deepEqual(JSON.parse((await run`runner jobs show 1 --json`).stdout).payload, { order: 1 });
    const server = Number(readFileSync(path('apps/web/.runner/server.pid'), 'utf8'));
    await until('the embedded database has left', () => !isAlive(server));
  });
});

describe('adapters', needsServer, () => {
  let libraries: {
    transactions: Record<string, (work: (client, transaction) => unknown) => Promise<unknown>>;
    close(): unknown;
  };
  before(async () => {
    // Generating does not use the schema engine, which Prisma would otherwise download from outside the registry.
    await inFolder('apps/scripts', { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath })`prisma generate`;
    await inFolder('apps/scripts')`tsc`;
    const { connect } = await import(pathToFileURL(path('apps/scripts/dist/transactions.js')).href);
    libraries = await connect(DATABASE_URL);
  });
  after(() => libraries?.close());

  /** What a library could mistake for a placeholder, a quote or JSON to encode. */
  const payload = { text: `? \\? $1 :name 'a' "b" \\ Größe\n`, snake_case: [null] };
  const NAMES = ['Drizzle', 'Drizzle on postgres.js', 'Knex', 'Kysely', 'postgres.js', 'Prisma', 'TypeORM'];

  for (const name of [...NAMES, "TypeORM's QueryRunner"]) {
    test(`jobs added through ${name} exist only once its transaction commits`, async (t) => {
      const app = project(t);
      const { queue } = app;
      const inTransaction = libraries.transactions[name];
      const rolledBack = inTransaction(async (client) => {
        await queue.add('a', 'rolled back', { client });
        throw new Error('roll back');
      });
      await assert.rejects(rolledBack, /^Error: roll back$/);

      // A new queue checks a schema that exists through the transaction, as the first did one that was missing.
      const other = new Queue({ databaseUrl: app.databaseUrl, schema: app.schema });
      app.onEnd(() => other.close());
      let added: { id: string }[];
      await inTransaction(async (client) => {
        const jobs = [{ task: 'b', payload: 2, priority: 5 }, { task: 'c' }];
        added = [await other.add('a', payload, { client, unique: true }), ...(await other.addMany(jobs, { client }))];
        assert.deepEqual(await other.add('a', payload, { client, unique: true }), added[0]);
        assert.deepEqual(await queue.list(), []);
      });
      assert.deepEqual(
        (await queue.list()).reverse().map(({ id, task, payload, priority }) => [id, task, payload, priority]),
        [
          [added[0].id, 'a', payload, 0],
          [added[1].id, 'b', 2, 5],
          [added[2].id, 'c', {}, 0],
        ],
      );
    });

    test(`a transaction of ${name} without its adapter is refused, and stores nothing`, async (t) => {
      const { queue } = project(t);
      await queue.stats();
      await libraries.transactions[name]((_adapter, client) =>
        assert.rejects(
          queue.add('a', {}, { client }),
          (error) => error instanceof UsageError && error.message.includes('pg-runner/adapters'),
        ),
      );
      assert.deepEqual(await queue.list(), []);
    });
  }
});

describe('NestJS and TypeORM', needsServer, () => {
  before(async () => {
    await inFolder('apps/api')`runner types`;
    await inFolder('apps/api')`tsc`;
  });

  /** The application adds a job with an order, and a worker runs it through the application's services. */
  async function placeOrder(t, folder, flags = []) {
    const url = new URL(DATABASE_URL);
    url.pathname = `shop_${randomUUID().slice(0, 8)}`;
    await project(t).sql(`create database ${url.pathname.slice(1)}`);
    const app = project(t, {}, url.href);
    const run = inFolder(folder, databaseOf(app));
    const { stdout: id } = await run`node dist/src/place-order.js 1250`;
    const { all } = await run({ all: true })`runner start --once --concurrency 1 --load-timeout 60s ${flags}`;
    assert.equal((await app.queue.get(id)).result, 'Order 1: €12.50', all);
    assert.match(all, /The receipts are closed/);
  }

  test('a task gets its services and entities from the TypeScript sources', (t) => placeOrder(t, 'apps/api'));

  describe('after pnpm deploy --prod', () => {
    const deployed = '../deployed';
    const deploy = (to) => inFolder('.')`${pnpm} --filter api deploy --prod --legacy --prefer-offline ${path(to)}`;
    before(() => deploy(deployed));

    test('the compiled tasks run', (t) => placeOrder(t, deployed, ['--runners', 'dist/runners']));

    test('the sources are refused, since the tsconfig that they extend has been pruned', async (t) => {
      const run = inFolder(deployed, databaseOf(project(t)));
      const { all, failed } = await run({ all: true, reject: false })`runner start --once`;
      assert.match(all, /@shop\/tsconfig/);
      assert.ok(failed, all);
    });

    test('the sources run once that tsconfig is a dependency', async (t) => {
      await inFolder('apps/api')`npm pkg delete devDependencies.@shop/tsconfig`;
      await inFolder('apps/api')`npm pkg set dependencies.@shop/tsconfig=workspace:*`;
      await inFolder('.')`${pnpm} install --prefer-offline --no-frozen-lockfile`;
      await deploy('../with-tsconfig');
      await placeOrder(t, '../with-tsconfig');
    });
  });
});

test("the recipes' examples are this application's files", () => {
  const examples = [...readFileSync(join(ROOT, 'docs/recipes.md'), 'utf8').matchAll(/```ts\n\/\/ (\S+)\n(.*?)```/gs)];
  assert.ok(examples.length > 4);
  for (const [, file, source] of examples) assert.ok(readFileSync(path(file), 'utf8').endsWith(source), file);
});
