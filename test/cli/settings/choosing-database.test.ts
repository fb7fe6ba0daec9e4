import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import pg from 'pg';
import { needsProgram, needsServer } from '../../support/needs.ts';
import { DATABASE_URL, project } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

const NO_URL = { DATABASE_URL: undefined };
const PRODUCER = "import { Queue } from 'pg-runner'; console.log((await new Queue().add('env')).id);";
const TASKS = {
  env: '({ names = [] }) => names.map((name) => process.env[name] ?? null)',
  adds: "async () => (await new (await import('pg-runner')).Queue().add('env')).id",
};

function withProducer(t) {
  const app = project(t, TASKS);
  app.write('producer.js', PRODUCER);
  return {
    ...app,
    produce: (env = {}, flags = []) => app.node([...flags, 'producer.js'], { env: { ...NO_URL, ...env } }),
  };
}

function pgVariables() {
  const { hostname, port, username, pathname } = new URL(DATABASE_URL);
  return { PGHOST: hostname, PGPORT: port, PGUSER: username, PGDATABASE: pathname.slice(1) };
}

function waitForEmbeddedToLeave(app) {
  const pid = Number(readFileSync(app.path('.runner/server.pid'), 'utf8'));
  return until('the embedded database has left', () => !isAlive(pid));
}

test('an application that loads .env and a worker that is simply started share one database', async (t) => {
  const app = withProducer(t);
  app.write('.env', `DATABASE_URL=${DATABASE_URL}\n`);
  const { stdout: id } = await app.produce({}, ['--env-file=.env']);
  const { exitCode } = await app.cli(['start', '--once'], { env: NO_URL, cwd: app.path('runners') });
  assert.deepEqual([exitCode, (await app.queue.get(id)).status], [0, 'completed']);
  assert.equal(existsSync(app.path('.runner')), false);
});

test('the PG* variables name a server, for producers, workers and their children', needsServer, async (t) => {
  const app = withProducer(t);
  const { stdout: id } = await app.produce(pgVariables());
  await app.add('adds');
  await app.cli(['start', '--once'], { env: { ...NO_URL, ...pgVariables() } });
  assert.deepEqual([(await app.queue.get(id)).status, (await app.queue.stats()).completed], ['completed', 3]);
  assert.match((await app.produce({ PGSERVICE: 'app' })).stderr, /pg does not read PGSERVICE/);
  assert.equal(existsSync(app.path('.runner')), false);
});

test('a variable that is set wins, then the earlier file, and the config file and children see them', async (t) => {
  const app = project(t, TASKS);
  app.write('.env', 'A=env\nB=env\nC=env\nEMPTY=env\nATTEMPTS=3');
  app.write('.env.local', 'A=local\nB=local');
  app.write('one.env', 'B=one');
  app.write('two.env', 'B=two\nD=two');
  app.write('runner.config.js', 'export default { maxAttempts: Number(process.env.ATTEMPTS ?? 7) };');
  const seenWith = async (...flags) => {
    const id = await app.add('env', { names: ['A', 'B', 'C', 'D', 'EMPTY'] });
    await app.cli(['start', '--once', ...flags], { env: { A: 'set', EMPTY: '' } });
    const { result, maxAttempts } = await app.queue.get(id);
    return [...result, maxAttempts];
  };
  assert.deepEqual(await seenWith(), ['set', 'local', 'env', null, '', 3]);
  assert.deepEqual(await seenWith('--env-file', 'one.env', '--env-file=two.env'), ['set', 'one', null, 'two', '', 7]);
  const missing = await app.cli(['stats', '--env-file', 'missing.env']);
  assert.deepEqual([missing.failed, missing.stderr.includes('missing.env')], [true, true]);
});

test('a file gives the same variables however it was saved, or says why it cannot', async (t) => {
  const app = project(t);
  await app.add('a');
  const stats = () => app.cli(['stats', '--json'], { env: NO_URL });
  for (const content of [
    `\ufeffDATABASE_URL=${DATABASE_URL}\r\n\r\n`,
    `  # the database\n\nexport DATABASE_URL = "${DATABASE_URL}" # local\n`,
    `KEY="two\nlines"\rDATABASE_URL='${DATABASE_URL}'`,
  ]) {
    app.write('.env', content);
    assert.equal(JSON.parse((await stats()).stdout).pending, 1, content);
  }
  for (const [content, why] of [
    [Buffer.from(`\ufeffDATABASE_URL=${DATABASE_URL}`, 'utf16le'), /\.env: it is not UTF-8 text/],
    [Buffer.from('PGPASSWORD=größe', 'latin1'), /\.env: it is not UTF-8 text/],
    [`DATABASE_URL=postgres://\${DB_USER}@/app`, /DATABASE_URL refers to another variable/],
    ['DATABASE_URL=file:./dev.db', /DATABASE_URL must be a URL such as .* It is set in .*\.env\. .*--embedded/],
    ['DATABASE_URL=', /DATABASE_URL is empty/],
  ]) {
    app.write('.env', content);
    assert.match((await stats()).stderr, why);
  }
  app.write('.env', `DATABASE_URL=${DATABASE_URL}`);
  mkdirSync(app.path('.env.local'));
  assert.equal((await stats()).exitCode, 0);
  assert.equal(existsSync(app.path('.runner')), false);
});

test('new Queue() refuses over a server in a file that was not loaded, and changes no variable', async (t) => {
  const app = withProducer(t);
  for (const [file, line, env] of [
    ['.env', 'PGHOST=/nowhere', {}],
    ['.env', 'DATABASE_URL=postgres://u:hunter2@/app?host=/nowhere', {}],
    ['.env.local', 'DATABASE_URL=postgres://u:hunter2@/app?host=/nowhere', { PGHOST: app.folder }],
  ]) {
    app.write(file, line);
    const { stderr } = await app.produce(env);
    assert.ok(stderr.includes(`UsageError: ${app.path(file)} sets ${line.split('=')[0]}, but this process`), stderr);
    assert.doesNotMatch(stderr, /hunter2/);
  }
  assert.equal((await app.produce({ DATABASE_URL })).stdout, '1');
  app.write(
    'others.js',
    `import { Queue } from 'pg-runner';
     import { TestQueue } from 'pg-runner/testing';
     const before = JSON.stringify(process.env);
     try { new Queue(); } catch {}
     new Queue({ embedded: true });
     new TestQueue({ tasks: {} });
     console.log(JSON.stringify(process.env) === before);`,
  );
  assert.equal((await app.node(['others.js'], { env: NO_URL })).stdout, 'true');
  assert.equal(existsSync(app.path('.runner')), false);
});

test('the embedded database is announced when it is created unasked, and children of its worker use it', async (t) => {
  const app = withProducer(t);
  const first = await app.produce();
  assert.match(first.stderr, /^pg-runner: nothing names a Postgres server, .* created in .*\.runner\. [^\n]*$/);
  assert.deepEqual([first.stdout, (await app.produce()).stderr], ['1', '']);

  app.write('.env', `DATABASE_URL=${DATABASE_URL}`);
  app.write('empty.env', '');
  await app.cli(['enqueue', 'adds', '--env-file', 'empty.env'], { env: NO_URL });
  await app.cli(['start', '--once', '--embedded'], { env: NO_URL });
  assert.equal((await app.produce({ DATABASE_URL, RUNNER_EMBEDDED: 'true' })).stdout, '5');
  assert.equal(JSON.parse((await app.cli(['stats', '--json', '--embedded'])).stdout).completed, 4);
  assert.deepEqual(await app.queue.list(), []);
  await waitForEmbeddedToLeave(app);
});

test(
  "a task's new Queue() reaches the pool that its worker was given, or says that it cannot",
  needsServer,
  async (t) => {
    const app = project(t, TASKS);
    const { PGHOST: host, PGPORT: port, PGUSER: user } = pgVariables();
    const runWith = async (password) => {
      const worker = await app.worker({ databaseUrl: undefined, pool: new pg.Pool({ host, port, user, password }) });
      return app.run('adds', {}, { maxAttempts: 1 }).finally(() => worker.stop());
    };
    assert.equal((await app.queue.get((await runWith('text')).result)).task, 'env');
    assert.match(
      (await runWith(() => 'made')).error.message,
      /the worker's pool has settings that a child cannot be given/,
    );
  },
);

test('a sandbox gets none of the variables that were loaded', needsProgram('bwrap'), async (t) => {
  const app = project(t);
  app.write('.env', `DATABASE_URL=${DATABASE_URL}\nSECRET=hunter2`);
  app.write('runners/untrusted/env.js', 'export default () => Object.keys(process.env);');
  const id = await app.add('untrusted/env');
  await app.cli(['start', '--once'], { env: NO_URL });
  const { result } = await app.queue.get(id);
  assert.ok(result.includes('PATH'));
  assert.doesNotMatch(result.join(), /SECRET|DATABASE|RUNNER/);
});
