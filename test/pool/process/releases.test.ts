import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { installInto } from '../../support/install.ts';
import { needsLinux, needsProgram } from '../../support/needs.ts';
import { freePort } from '../../support/postgres.ts';
import { CLI, childrenOf, project } from '../../support/project.ts';
import { until } from '../../support/until.ts';

const TASK = (version) => `import { readFileSync } from 'node:fs';
  export default ({ crash }: { crash?: boolean }) => crash ? process.exit(1) : [${version}, readFileSync('name', 'utf8')];`;

/** Two releases, each with its own packages, and a link `current` to the first. */
function releases(t) {
  const app = project(t);
  installInto(app.folder);
  for (const version of [1, 2]) {
    app.write(`r${version}/package.json`, '{ "type": "module" }');
    app.write(`r${version}/name`, `r${version}`);
    app.write(`r${version}/runners/a.ts`, TASK(version));
  }
  cpSync(app.path('node_modules'), app.path('r1/node_modules'), { recursive: true });
  renameSync(app.path('node_modules'), app.path('r2/node_modules'));
  const pointAt = (release) => {
    symlinkSync(release, app.path('next'));
    renameSync(app.path('next'), app.path('current'));
  };
  pointAt('r1');
  return { app, pointAt };
}

async function startWithProbe(app, options) {
  const port = await freePort();
  const worker = await app.workerProcess(['--metrics', `${port}`], options);
  const readiness = (text) =>
    until(`/readyz says ${text}`, async () =>
      (await (await fetch(`http://127.0.0.1:${port}/readyz`)).text()).includes(text),
    );
  return { ...worker, readiness };
}

for (const [starter, optionsFor] of Object.entries({
  'a shell': (app) => ({
    cli: app.path('r1/node_modules/pg-runner/dist/cli/main.js'),
    env: { PWD: app.path('current') },
  }),
  'a supervisor': (app) => ({
    cli: app.path('current/node_modules/pg-runner/dist/cli/main.js'),
    env: { PWD: undefined },
  }),
})) {
  test(`started by ${starter} in a linked release, a worker follows the link and outlives the old folder`, async (t) => {
    const { app, pointAt } = releases(t);
    const worker = await startWithProbe(app, { cwd: app.path('current'), ...optionsFor(app) });
    assert.deepEqual((await app.run('a')).result, [1, 'r1']);
    pointAt('r2');
    process.kill(worker.pid, 'SIGHUP');
    await worker.said('modules reloaded');
    assert.deepEqual((await app.run('a')).result, [2, 'r2']);

    rmSync(app.path('r1'), { recursive: true });
    assert.equal((await app.run('a', { crash: true })).status, 'crashed');
    assert.deepEqual((await app.run('a')).result, [2, 'r2']);
    app.write('r2/runners/a.ts', TASK(3));
    process.kill(worker.pid, 'SIGHUP');
    await until('it has reloaded', async () => (await app.run('a')).result[0] === 3);
    await worker.readiness('ok');
    process.kill(worker.pid, 'SIGTERM');
    assert.equal((await worker.exited).exitCode, 0);
  });
}

test('a release with another pg-runner asks for a restart, and /readyz fails once no child can start', async (t) => {
  const { app, pointAt } = releases(t);
  const worker = await startWithProbe(app, {
    cwd: app.path('current'),
    cli: app.path('current/node_modules/pg-runner/dist/cli/main.js'),
  });
  const manifest = app.path('r2/node_modules/pg-runner/package.json');
  writeFileSync(manifest, JSON.stringify({ ...JSON.parse(readFileSync(manifest, 'utf8')), version: '99.0.0' }));
  pointAt('r2');
  process.kill(worker.pid, 'SIGHUP');
  await worker.said('Restart the worker');
  assert.equal((await app.run('a')).result[0], 1);

  renameSync(app.path('r1'), app.path('away'));
  await app.run('a', { crash: true });
  await worker.readiness('children cannot start');
  await worker.said('while starting');
  renameSync(app.path('away'), app.path('r1'));
  await worker.readiness('ok');
});

test('/readyz fails, and the log says why, while the reaper cannot run', needsLinux, async (t) => {
  const app = project(t, { a: '() => 1' });
  mkdirSync(app.path('bin'));
  const node = app.path('bin/node');
  cpSync(process.execPath, node);
  const worker = await startWithProbe(app, { execPath: node });
  await worker.readiness('ok');
  const below = readFileSync(`/proc/${worker.pid}/task/${worker.pid}/children`, 'utf8').trim().split(' ').map(Number);
  renameSync(node, `${node}.away`);
  process.kill(
    below.find((pid) => !childrenOf(worker.pid).includes(pid)),
    'SIGKILL',
  );
  await worker.readiness('the reaper cannot run');
  await worker.said('ENOENT');
  renameSync(`${node}.away`, node);
  await worker.readiness('ok');
});

test('TypeScript runs where no disk is writable', needsProgram('bwrap'), async (t) => {
  const app = project(t);
  app.write('runner.config.ts', 'export default { maxAttempts: 1 as number };');
  app.write('runners/_late.ts', 'export const late: number = 2;');
  app.write('runners/a.ts', "export default async ({ name }) => (await import('./' + name + '.js')).late as number;");
  const id = await app.add('a', { name: '_late' });
  const readOnly = ['--ro-bind', '/', '/', '--dev', '/dev', '--proc', '/proc', '--die-with-parent'];
  const { stdout, stderr } = await app.node([...readOnly, process.execPath, CLI, 'start', '--once'], {
    execPath: 'bwrap',
  });
  assert.equal((await app.queue.get(id)).result, 2, stdout + stderr);
});
