import assert from 'node:assert/strict';
import { chmodSync, existsSync, symlinkSync } from 'node:fs';
import { test } from 'node:test';
import { TestQueue } from 'pg-runner/testing';
import { listPids, readProc } from '../../../dist/pool/process/proc.js';
import { needsProgram } from '../../support/needs.ts';
import { CLI, project } from '../../support/project.ts';
import { until } from '../../support/until.ts';

const needsSandbox = needsProgram('bwrap');
const MB = 1024 * 1024;

/** A module whose first line tries to leave a file in the project. */
const escaping = (app, rest = 'export default () => 1;') =>
  `import fs from 'node:fs'; try { fs.writeFileSync('${app.path('escaped')}', ''); } catch {} ${rest}`;

test('every kind of module loads in the sandbox, and none of it runs outside', needsSandbox, async (t) => {
  const app = project(t);
  const modules = {
    'untrusted/a.js': escaping(app),
    'untrusted/b.ts': escaping(app, 'export default (): number => 1;'),
    'untrusted/c.cjs': 'module.exports = () => 1;',
    'untrusted/d/deep/e.mts':
      "import { z } from 'zod'; import one from '../_one.json'; export default () => z.number().parse(one);",
    'untrusted/f/g.js': "import { one } from './_one.ts'; export default () => one;",
    'UNTRUSTED/h.js': escaping(app),
  };
  app.write('runners/untrusted/d/_one.json', '1');
  app.write('runners/untrusted/f/_one.ts', 'export const one: number = 1;');
  for (const [file, source] of Object.entries(modules)) app.write(`runners/${file}`, source);
  chmodSync(app.path('runners/untrusted/a.js'), 0o600);
  await app.worker();
  assert.deepEqual(
    app.logs.filter(({ level }) => level > 30),
    [],
  );
  for (const file of Object.keys(modules)) assert.equal((await app.run(file.replace(/\.\w+$/, ''))).result, 1);
  assert.equal((await app.cli(['tasks'])).exitCode, 0);
  assert.equal((await app.cli(['jobs', 'replay', '1'])).stdout, '1');
  assert.equal(existsSync(app.path('escaped')), false);

  app.write('runners/trusted.js', escaping(app));
  await app.cli(['tasks']);
  assert.equal(existsSync(app.path('escaped')), true);
});

test('its imports are resolved and compiled in the sandbox too', needsSandbox, async (t) => {
  const app = project(t);
  const importer = `import secret from '${app.path('secret.json')}'; export default (): string => secret;`;
  app.write('secret.json', '"hunter2"');
  app.write('runners/trusted.ts', importer);
  app.write('runners/untrusted/direct.ts', importer);
  app.write('runners/untrusted/linked/a.ts', "import secret from './_link.json'; export default (): string => secret;");
  symlinkSync(app.path('secret.json'), app.path('runners/untrusted/linked/_link.json'));
  symlinkSync(app.path('secret.json'), app.path('runners/untrusted/link.js'));
  app.write('runners/borrower.js', "export { default } from './untrusted/lent.js';");
  app.write('runners/untrusted/lent.js', escaping(app));
  await app.worker();
  assert.equal((await app.run('trusted')).result, 'hunter2');
  await app.logged(/direct\.ts does not load.*Cannot find module/);
  await app.logged(/linked\/a\.ts does not load.*Cannot find module/);
  await app.logged(/link\.js does not load.*It is a link/);
  await app.logged(/borrower\.js does not load.*only run in a sandbox/);
  assert.doesNotMatch(JSON.stringify(app.logs), /hunter2/);
  assert.equal(existsSync(app.path('escaped')), false);
});

test('where there is no sandbox, or it fails, untrusted tasks wait and the others run', async (t) => {
  for (const [bwrap, why] of [
    [undefined, /apt install bubblewrap|needs Linux/],
    ['#!/bin/sh\necho "bwrap: No permissions to create new namespace" >&2; exit 1', /No permissions|needs Linux/],
  ]) {
    const app = project(t, { trusted: '() => 1' });
    app.write('runners/untrusted/a.js', escaping(app));
    if (bwrap) app.write('bin/bwrap', bwrap);
    if (bwrap) chmodSync(app.path('bin/bwrap'), 0o755);
    const [waiting, other] = [await app.add('untrusted/a'), await app.add('trusted')];
    const { stdout, exitCode } = await app.node([CLI, 'start', '--once'], { env: { PATH: app.path('bin') } });
    assert.match(stdout, why);
    const statuses = [(await app.queue.get(waiting)).status, (await app.queue.get(other)).status];
    assert.deepEqual([exitCode, ...statuses, existsSync(app.path('escaped'))], [0, 'pending', 'completed', false]);
  }
});

test('it has tight limits, which it may tighten and only the operator may loosen', needsSandbox, async (t) => {
  const app = project(t);
  const run = `async run({ size = 0, spin, fail }) {
    const held = Buffer.alloc(size * ${MB}, 1);
    if (fail) throw new Error('no');
    while (spin);
    return held.length / ${MB};
  }`;
  const module = (options) =>
    `import { task } from 'pg-runner';\nexport default task({ retryDelay: 0, ${options} ${run} });`;
  const greedy = module('maxMemory: null, timeout: null, maxAttempts: 50, retryOnTimeout: true, fresh: false,');
  for (const name of ['greedy', 'granted']) app.write(`runners/untrusted/${name}.js`, greedy);
  app.write('runners/untrusted/modest.ts', module("maxMemory: '100MB', timeout: '300ms',"));
  app.write(
    'runners/untrusted/flow.js',
    "import { workflow } from 'pg-runner'; export default workflow({ run() {} });",
  );
  await app.worker({
    timeout: '3s',
    killGrace: '1s',
    sandbox: { 'untrusted/granted': { maxMemory: '1GB', maxAttempts: 5, timeout: '1m' } },
  });
  await app.logged(/greedy\.js cannot loosen.*timeout, maxMemory, maxAttempts, retryOnTimeout, fresh/);
  await app.logged(/flow\.js does not load.*cannot be a workflow/);

  const ending = async (task, payload) => {
    const { attempt, error, result } = await app.run(`untrusted/${task}`, payload);
    return [attempt, error?.cause ?? result];
  };
  assert.deepEqual(await ending('greedy', { fail: true }), [3, 'error']);
  assert.deepEqual(await ending('greedy', { spin: true }), [1, 'timeout']);
  assert.deepEqual(await ending('greedy', { size: 600 }), [1, 'memory']);
  assert.deepEqual(await ending('granted', { size: 600 }), [1, 600]);
  assert.deepEqual(await ending('granted', { fail: true }), [5, 'error']);
  assert.deepEqual(await ending('modest', { size: 100 }), [1, 'memory']);
  assert.match((await app.run('untrusted/modest', { spin: true })).error.stack, /at .*untrusted\/modest\.ts:5:/);
});

test('a module that misbehaves while it loads, or while it waits, holds nothing up', needsSandbox, async (t) => {
  const app = project(t, { trusted: '() => 1' });
  app.write('runners/untrusted/hangs.js', 'for (;;);');
  app.write('runners/untrusted/grows.js', 'for (const kept = []; ; ) kept.push(Buffer.alloc(1e7, 1));');
  app.write(
    'runners/untrusted/mines.js',
    `setTimeout(() => { process.title = '${app.schema}'; for (;;); }, 300); export default () => 1;`,
  );
  await app.worker({ loadTimeout: '4s', sandbox: { 'untrusted/*': { maxMemory: '100MB' } } });
  await app.logged(/hangs\.js does not load.*still loading/);
  await app.logged(/grows\.js does not load.*over its maxMemory/);
  await until('the idle sandbox that spins is gone', () => named(app.schema).length === 0);
  assert.equal((await app.run('trusted')).result, 1);
});

function named(marker) {
  return listPids().filter((pid) => readProc(pid, 'cmdline').startsWith(marker));
}

test(
  'nothing of a sandbox outlives its attempt or its worker, or reaches the next attempt',
  needsSandbox,
  async (t) => {
    const app = project(t);
    app.write(
      'runners/untrusted/a.js',
      `import fs from 'node:fs'; import { spawn } from 'node:child_process';
    export default async ({ spin }, ctx) => {
      const found = fs.readdirSync(ctx.tmpDir + '/..');
      fs.writeFileSync(ctx.tmpDir + '/../left', '');
      spawn('sleep', ['600'], { argv0: '${app.schema}', detached: true, env: {} });
      while (spin);
      return found.includes('left');
    };`,
    );
    const worker = await app.workerProcess();
    for (let i = 0; i < 2; i++)
      assert.deepEqual([(await app.run('untrusted/a')).result, named(app.schema)], [false, []]);
    await app.add('untrusted/a', { spin: true });
    await until('it has started', () => named(app.schema).length === 1);
    process.kill(worker.pid, 'SIGKILL');
    await until('it is gone', () => named(app.schema).length === 0);
  },
);

test('a crash in a sandbox reads as any other, and steps are stored', needsSandbox, async (t) => {
  const app = project(t, { flow: "workflow({ run: (_, wf) => wf.run('untrusted/steps') })" });
  app.write(
    'runners/untrusted/dies.js',
    "export default ({ code }) => code ? process.exit(code) : process.kill(process.pid, 'SIGSEGV');",
  );
  app.write(
    'runners/untrusted/steps.js',
    `export default async (_, ctx) => {
      const first = await ctx.step('once', () => ctx.attempt);
      if (ctx.attempt === 1) throw new Error('again');
      return [first, ctx.attempt];
    };`,
  );
  await app.worker({ retryBase: '1ms' });
  assert.equal((await app.run('untrusted/dies', { code: 3 })).error.args.exitCode, 3);
  assert.equal((await app.run('untrusted/dies')).error.args.signal, 'SIGSEGV');
  assert.deepEqual((await app.run('flow')).result, [1, 2]);
});

test('with watch, an untrusted module is reloaded as it changes', needsSandbox, async (t) => {
  const app = project(t, { trusted: '() => process.pid' });
  await app.worker({ watch: true });
  const { result: child } = await app.run('trusted');
  app.write('runners/untrusted/tenant/_n.ts', 'export default 1;');
  app.write('runners/untrusted/tenant/a.ts', "import n from './_n.ts'; export default () => n;");
  assert.equal((await app.run('untrusted/tenant/a')).result, 1);
  app.write('runners/untrusted/tenant/_n.ts', 'export default 2;');
  await until('it gives 2', async () => (await app.run('untrusted/tenant/a')).result === 2);
  assert.equal((await app.run('trusted')).result, child);
});

test('TestQueue runs an untrusted module in a sandbox, or not at all', needsSandbox, async (t) => {
  const app = project(t);
  app.write('runners/untrusted/a.js', escaping(app, 'export default () => process.env.GIVEN;'));
  const runners = app.path('runners');
  const inProcess = new TestQueue({ runners });
  const isolated = new TestQueue({ runners, isolate: true, sandbox: { 'untrusted/a': { env: { GIVEN: 'granted' } } } });
  t.after(() => Promise.all([inProcess.close(), isolated.close()]));
  await assert.rejects(
    inProcess.add('untrusted/a').then(() => inProcess.processAll()),
    /isolate: true/,
  );
  await isolated.add('untrusted/a');
  assert.equal((await isolated.processAll())[0].result, 'granted');
  assert.equal(existsSync(app.path('escaped')), false);
});
