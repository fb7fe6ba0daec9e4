import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Worker } from 'pg-runner';
import { until } from '../../support/until.ts';
import { EVALUATOR, needsSandbox, tenantProject } from './tenant.ts';

test(
  'a function gives each job its variables, and one that fails costs that attempt alone',
  needsSandbox,
  async (t) => {
    const app = tenantProject(t);
    app.write(
      'runners/untrusted/picky.js',
      'if (process.env.TOKEN === "of broken") throw new Error("bad"); export default () => 1;',
    );
    const asked = [];
    const answers = {
      throws: () => Promise.reject(new Error('the vault is sealed')),
      hangs: () => new Promise(() => {}),
      number: () => ({ TOKEN: 5 }),
      text: () => 'a secret by mistake',
      preload: () => ({ LD_PRELOAD: '/input/x.so' }),
    };
    const env = (job) => asked.push(job) && (answers[job.key]?.() ?? { TOKEN: `of ${job.key}` });
    await app.worker({
      concurrency: 3,
      sandbox: { 'untrusted/**': { env: { SHARED: 'all' } }, 'untrusted/*': { env } },
    });
    const hanging = app.outcome('', { key: 'hangs' });
    const code = 'return [process.env.SHARED, process.env.TOKEN]';
    const { id, result } = await app.evaluate(code, { key: 'one' });
    assert.deepEqual(result, ['all', 'of one']);
    assert.deepEqual(
      asked.find(({ key }) => key === 'one'),
      { id, task: 'untrusted/a', key: 'one', payload: { code, given: null } },
    );
    assert.deepEqual(await app.outcome(code), ['all', 'of null']);

    const retried = await app.evaluate(code, { key: 'throws', maxAttempts: 2, retryDelay: 0 });
    assert.deepEqual([retried.attempt, /did not run.*the vault is sealed/.test(retried.error.message)], [2, true]);
    assert.match(await app.outcome(code, { key: 'number' }), /env gives\.TOKEN must be a string/);
    assert.match(await app.outcome(code, { key: 'text' }), /an object of values, but got 'string'$/);
    assert.match(await app.outcome(code, { key: 'preload' }), /what code a program loads.*LD_PRELOAD/);
    assert.match(
      (await app.run('untrusted/picky', {}, { key: 'broken', maxAttempts: 1 })).error.message,
      /could not start.*bad/,
    );
    assert.equal((await app.run('untrusted/picky', {}, { key: 'sound' })).result, 1);

    const cancelled = await app.add('untrusted/a', {}, { key: 'hangs' });
    await until('it is asked about', () => asked.some(({ id }) => id === cancelled));
    await app.queue.cancel(cancelled);
    assert.equal((await app.finished(cancelled)).status, 'cancelled');
    assert.match(await hanging, /took over 10s/);
  },
);

test('the values of its variables are in no output, error, log or table', needsSandbox, async (t) => {
  const app = tenantProject(t);
  const fixed = { PEM: 'first-line-Zq9\nsecond-line-Zq9', MODE: 'short' };
  await app.worker({
    sandbox: { 'untrusted/**': { env: fixed }, 'untrusted/*': { env: () => ({ KEY: 'Zq9 "each"/Zq9+job-Zq9' }) } },
  });
  const printing = `const { KEY, PEM, MODE } = process.env;
    console.log('is', KEY, PEM, MODE, JSON.stringify(KEY), encodeURIComponent(KEY));
    process.stdout.write(KEY.slice(0, 5)); await sleep(5); process.stdout.write(KEY.slice(5) + '\\n');
    cp.execSync('printenv KEY >&2', { stdio: 'inherit' });
    ctx.log.warn({ nested: [{ value: KEY }], [KEY]: 1 }, 'with ' + KEY); ctx.log.error(new Error(KEY));
    console.log('x'.repeat(16_375) + KEY);`;
  const thrown = await app.evaluate(`${printing}
    throw Object.assign(new Error('x'.repeat(4085) + KEY + 'x'.repeat(9000), { cause: new Error(PEM) }), { sent: { KEY } });`);
  const crashed = await app.evaluate(`${printing} console.error(KEY); process.exit(1);`);
  assert.match(
    await app.output(thrown.id),
    /^is \[redacted\] \[redacted\] short "\[redacted\]" \[redacted\]\n\[redacted\]\n/,
  );
  assert.deepEqual([thrown.error.args, crashed.error.cause], [{ sent: { KEY: '[redacted]' } }, 'crash']);
  assert.ok(app.logs.some(({ msg }) => msg === 'with [redacted]'));
  const tables = await app.sql('select tablename from pg_tables where schemaname = $1', [app.schema]);
  const stored = await Promise.all(tables.map(({ tablename }) => app.sql(`select t::text from runner.${tablename} t`)));
  assert.doesNotMatch(JSON.stringify([stored, app.logs, await app.output(crashed.id)]), /.{0,50}Zq9.{0,50}/);
});

test('a grant sets limits, retries and onDead, and a module cannot', needsSandbox, async (t) => {
  const app = tenantProject(t);
  app.write('runners/page.js', 'export default ({ task }) => task;');
  app.write(
    'runners/untrusted/greedy.js',
    `import { task } from 'pg-runner';
    export default task({ retryOnCrash: true, retryDelay: '36000d', onDead: 'page', run: ({ crash }) => { if (crash) process.exit(1); throw 1; } });`,
  );
  app.write(
    'runners/untrusted/shared.js',
    "import { task } from 'pg-runner'; export default task({ perChild: 2, run() {} });",
  );
  const grant = {
    concurrency: { limit: 1, perKey: true },
    maxCpu: '300ms',
    retryOnCrash: true,
    retryDelay: 0,
    onDead: 'page',
  };
  await app.worker({ concurrency: 3, retryBase: '1ms', sandbox: { 'untrusted/a': grant } });
  await app.logged(/greedy\.js cannot loosen.*retryOnCrash, retryDelay, onDead/);
  await app.logged(/shared\.js does not load.*cannot have perChild/);
  assert.equal((await app.run('untrusted/greedy', { crash: true })).attempt, 1);
  assert.equal((await app.run('untrusted/greedy', {})).attempt, 3);

  const span = 'const from = Date.now(); await sleep(100); return [from, Date.now()]';
  const [first, second] = (await Promise.all([1, 2].map(() => app.outcome(span, { key: 'k' })))).sort(
    ([a], [b]) => a - b,
  );
  assert.ok(first[1] <= second[0]);
  assert.equal((await app.evaluate('process.exit(1)', { maxAttempts: 2 })).attempt, 2);
  const spun = await app.evaluate('for (;;);', { maxAttempts: 2 });
  assert.deepEqual([spun.attempt, spun.error.cause], [1, 'cpu']);
  await app.drained();
  assert.deepEqual(
    (await app.queue.list({ task: 'page' })).map(({ result }) => result),
    ['untrusted/a', 'untrusted/a'],
  );
});

test('a grant that is not valid is refused at once', () => {
  const refused = (grant, message) =>
    assert.throws(() => new Worker({ embedded: true, sandbox: { 'untrusted/a': grant } }), message);
  refused({ reuse: true }, /reuse must be one of key/);
  refused({ packages: ['../app'] }, /packages\[0\] must be a package's name/);
  refused({ network: ['https://example.com'] }, /network\[0\] must be a host/);
});

for (const how of ['SIGHUP', '--watch'])
  test(`${how} reads the grants anew, before any new module loads`, needsSandbox, async (t) => {
    const app = tenantProject(t);
    app.write('runners/trusted.js', 'export default () => 1;');
    app.write('tokens.ts', "export const prefix: string = 'old';");
    const configure = (more = '') =>
      app.write(
        'runner.config.ts',
        `import { prefix } from './tokens.ts';
        export default { sandbox: { 'untrusted/*': { env: async ({ key }) => ({ TOKEN: prefix + key }) }, ${more} } };`,
      );
    configure();
    const worker = await app.workerProcess(how === '--watch' ? [how] : []);
    const reloading = async (change) => {
      const reloads = () => worker.output().split('modules reloaded').length;
      const before = reloads();
      change();
      if (how === 'SIGHUP') process.kill(worker.pid, 'SIGHUP');
      await until('it has reloaded', () => reloads() > before);
    };
    const token = () => app.outcome('return process.env.TOKEN', { key: '1' });
    assert.equal(await token(), 'old1');

    const waiting = await app.add('untrusted/new', { code: 'for (;;);' });
    await reloading(() => {
      configure("'untrusted/new': { maxCpu: '50ms' }");
      app.write('runners/untrusted/new.js', EVALUATOR);
    });
    assert.equal((await app.finished(waiting)).error.cause, 'cpu');
    await reloading(() => app.write('tokens.ts', "export const prefix: string = 'new';"));
    await until('it has the new token', async () => (await token()) === 'new1');

    await reloading(() => configure("'untrusted/a': { netwrok: true }"));
    await until('it says why', () => /a\.js does not load.*grants could not be read.*netwrok/.test(worker.output()));
    const held = await app.add('untrusted/a', { code: 'return 1' });
    assert.deepEqual([(await app.run('trusted')).result, (await app.queue.get(held)).status], [1, 'pending']);
    await reloading(() => configure());
    assert.equal((await app.finished(held)).result, 1);
  });
