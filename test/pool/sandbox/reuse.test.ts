import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { test } from 'node:test';
import { listPids, readProc, statOf } from '../../../dist/pool/process/proc.js';
import { KeptSandboxes } from '../../../dist/pool/single-use/kept.js';
import { installInto } from '../../support/install.ts';
import { SERVICE_USER } from '../../support/postgres.ts';
import { until } from '../../support/until.ts';
import { needsSandbox, tenantProject } from './tenant.ts';

const named = (marker) => listPids().filter((pid) => readProc(pid, 'cmdline').startsWith(marker));

for (const user of SERVICE_USER ? [undefined, SERVICE_USER] : [undefined]) {
  const who = user || !SERVICE_USER ? 'an ordinary user' : 'root';
  test(`what a job leaves in a reused sandbox, for a worker run by ${who}`, needsSandbox, async (t) => {
    const app = tenantProject(t, ['a', 'b']);
    app.write('runner.config.js', "export default { sandbox: { 'untrusted/*': { reuse: 'key' } } };");
    await app.workerProcess([], { ...user, ...(user && { cli: installInto(app.folder, user) }) });
    const as = (key, code, options = {}) => app.outcome(code, { key, ...options });

    await t.test('its globals reach later jobs of the same task and key, and no others', async () => {
      await as('one', 'globalThis.left = process.env.LEFT = "mine"');
      const look = 'return [globalThis.left ?? null, process.env.LEFT ?? null]';
      assert.deepEqual(await as('two', look), [null, null]);
      assert.deepEqual(await as('one', look, { task: 'b' }), [null, null]);
      assert.deepEqual(await as(undefined, look), [null, null]);
      assert.deepEqual(await as('one', look), ['mine', 'mine']);
    });

    await t.test('jobs with no key share nothing', async () => {
      assert.notEqual(await as(undefined, 'return id'), await as(undefined, 'return id'));
    });

    await t.test('its files are removed, and no link among them is followed', async () => {
      app.write('kept/file', 'kept');
      const before = await as(
        'one',
        `sh('mkdir -p /scratch/a/b && echo > /scratch/a/b/c && chmod 0 /scratch/a/b && mkfifo /scratch/pipe');
        sh('echo > /dev/shm/x; echo > /scripts/x'); fs.writeFileSync(ctx.tmpDir + '/x', '');
        fs.symlinkSync(given, '/scratch/link'); return id;`,
        { given: app.path('kept') },
      );
      const look = "return [id, ['/scratch', '/dev/shm', '/scripts'].flatMap((folder) => fs.readdirSync(folder))]";
      assert.deepEqual(await as('one', look), [before, []]);
      assert.deepEqual(readdirSync(app.path('kept')), ['file']);
    });

    await t.test('a file that it holds open ends the sandbox, since its space cannot be freed', async () => {
      const before = await as('one', "fs.writeSync(fs.openSync('/scratch/open', 'w'), 'held'); return id");
      assert.notEqual(await as('one', 'return id'), before);
    });

    await t.test('its subprocesses are dead before it has finished', async () => {
      const code = `for (const detached of [true, false])
        await once(cp.spawn('sleep', ['600'], { argv0: given, detached, stdio: 'ignore' }), 'spawn'); return id;`;
      const before = await as('one', code, { given: `${app.schema}-sleep` });
      assert.deepEqual(named(`${app.schema}-sleep`), []);
      assert.equal(await as('one', 'return id'), before);
    });

    await t.test('its timers and threads get no processor until the next job of its key', async () => {
      const title = `${app.schema}-idle`;
      await as(
        'timers',
        `process.title = given; globalThis.ticks = []; setInterval(() => ticks.push(Date.now()), 1);
        await once(new (await import('node:worker_threads')).Worker('for (;;);', { eval: true }), 'online');`,
        { given: title },
      );
      const [pid] = named(title);
      await until('it has stopped', () => listPids(pid).every((thread) => statOf(`${pid}/task/${thread}`).stopped));
      const [from, { cpu }] = [Date.now(), statOf(pid)];
      for (let i = 0; i < 5; i++) await as('two', 'await sleep(60)');
      const to = Date.now();
      assert.equal(statOf(pid).cpu, cpu);
      const ticks = await as('timers', 'await sleep(20); return ticks');
      assert.deepEqual([ticks.filter((at) => at > from && at < to), ticks.at(-1) >= to], [[], true]);
    });

    await t.test('a sandbox that is continued between jobs is killed', async () => {
      const title = `${app.schema}-woken`;
      await as('woken', 'process.title = given; setInterval(() => { for (let i = 0; i < 1e7; i++); })', {
        given: title,
      });
      process.kill(named(title)[0], 'SIGCONT');
      await until('it is gone', () => named(title).length === 0);
    });

    await t.test('a thrown error keeps the sandbox, and any kill or crash ends it', async () => {
      const survives = async (code, options = {}) => {
        const before = await as('ends', 'return id');
        const { error } = await app.evaluate(code, { key: 'ends', ...options });
        return [error.cause, before === (await as('ends', 'return id'))];
      };
      assert.deepEqual(await survives('throw new Error("no")'), ['error', true]);
      assert.deepEqual(await survives('process.exit(1)'), ['crash', false]);
      assert.deepEqual(await survives('await sleep(1e6)', { timeout: '50ms' }), ['timeout', false]);
      assert.deepEqual(await survives('for (;;);', { maxCpu: '50ms' }), ['cpu', false]);
      assert.deepEqual(await survives('setImmediate(() => { throw 1 }); await sleep(1e6)'), ['error', false]);
    });

    await t.test("each job's output and usage are its own", async () => {
      const first = await app.evaluate(
        'console.log("first"); const from = process.cpuUsage(); while (process.cpuUsage(from).user < 2e5); return id',
        { key: 'own' },
      );
      const second = await app.evaluate('console.log("second"); return id', { key: 'own' });
      assert.deepEqual([second.result, await app.output(second.id)], [first.result, 'second\n']);
      assert.ok(first.usage.cpuTime >= 180 && second.usage.cpuTime < 100, JSON.stringify([first.usage, second.usage]));
    });
  });
}

test("a change of a job's variables, limit or input, or a reload, ends its key's sandbox", needsSandbox, async (t) => {
  const app = tenantProject(t);
  app.write('in/x/file', 'old');
  let token = 'first';
  const grant = {
    reuse: 'key',
    env: () => ({ TOKEN: token }),
    input: app.path('in/x'),
    output: app.path('out/{jobId}'),
  };
  const worker = await app.worker({ sandbox: { 'untrusted/a': grant } });
  const code = `const left = fs.readdirSync('/output'); fs.copyFileSync('/input/file', '/output/' + ctx.jobId);
    return { id, left, token: process.env.TOKEN }`;
  let last = await app.evaluate(code, { key: 'k' });
  const isSame = async (options = {}) => {
    const before = last;
    last = await app.evaluate(code, { key: 'k', ...options });
    assert.deepEqual(
      [last.result.left, last.result.token, readdirSync(app.path(`out/${last.id}`))],
      [[], token, [last.id]],
    );
    return before.result.id === last.result.id;
  };
  assert.equal(await isSame(), true);
  token = 'second';
  assert.deepEqual([await isSame(), await isSame()], [false, true]);
  assert.deepEqual([await isSame({ maxMemory: '200MB' }), await isSame(), await isSame()], [false, false, true]);
  rmSync(app.path('in/x'), { recursive: true });
  app.write('in/x/file', 'new');
  assert.equal(await isSame(), false);
  assert.equal(readFileSync(app.path(`out/${last.id}/${last.id}`), 'utf8'), 'new');
  await worker.reload();
  assert.deepEqual([await isSame(), await isSame()], [false, true]);
});

test('keys that run at once never meet, and at most 32 sandboxes wait for more', needsSandbox, async (t) => {
  const app = tenantProject(t);
  const worker = await app.worker({ concurrency: 4, sandbox: { 'untrusted/a': { reuse: 'key' } } });
  const code = `process.title = '${app.schema}'; return [...(globalThis.keys ??= new Set()).add(given)]`;
  const keys = Array.from({ length: 120 }, (_, i) => `k${i < 80 ? i % 3 : i}`);
  await app.queue.addMany(keys.map((key) => ({ task: 'untrusted/a', payload: { code, given: key }, key })));
  await app.drained();
  for (const { payload, result } of await app.queue.list({ limit: 120 })) assert.deepEqual(result, [payload.given]);
  await until('the longest idle have gone', () => named(app.schema).length === 32);
  await worker.stop();
  assert.deepEqual(named(app.schema), []);
});

test('memory that earlier jobs have left does not count against a later one', needsSandbox, async (t) => {
  const app = tenantProject(t);
  await app.worker({ sandbox: { 'untrusted/a': { reuse: 'key', maxMemory: '200MB' } } });
  for (let i = 0; i < 8; i++)
    assert.equal(await app.outcome('(globalThis.held ??= []).push(Buffer.alloc(3e7, 1)); return 1', { key: 'k' }), 1);
});

test('a sandbox that has been idle for too long is ended', async () => {
  const kept = new KeptSandboxes(10, 20);
  const ended = [];
  const module = { name: 'a' };
  const child = (name) => ({ module, fingerprint: '', ready: true, kill: () => ended.push(name) });
  const taken = child('taken');
  kept.add(taken, 'taken');
  kept.add(child('idle'), 'idle');
  assert.equal(kept.take(module, 'taken', ''), taken);
  await until('one has ended', () => ended.length > 0);
  assert.deepEqual([ended, kept.take(module, 'idle', '')], [['idle'], undefined]);
});

test('a sandbox that reports its result and runs on is killed soon after its timeout', needsSandbox, async (t) => {
  const app = tenantProject(t);
  await app.worker({ loadTimeout: '10m', killGrace: '10ms', sandbox: { 'untrusted/a': { reuse: 'key' } } });
  const code = "process.title = given; fs.writeSync(4, 'c1\\n'); for (;;);";
  assert.equal(await app.outcome(code, { key: 'k', timeout: '2s', given: app.schema }), 1);
  assert.deepEqual(named(app.schema), []);
});
