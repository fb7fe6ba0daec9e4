import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { bareFolder } from '../support/bundle.ts';
import { installTool, packBuild, shellIn, USER_ENV } from '../support/tarball.ts';
import { isAlive, until } from '../support/until.ts';

const SPINS = `import { renameSync, writeFileSync } from 'node:fs';
  export default (): never => {
    writeFileSync('pids.new', JSON.stringify({ child: process.pid, worker: process.ppid }));
    renameSync('pids.new', 'pids.json');
    for (;;);
  };`;

test("under Yarn Plug'n'Play", async (t) => {
  const scratch = bareFolder(t);
  const [tarball, tools] = await Promise.all([packBuild(scratch), installTool(scratch, '@yarnpkg/cli-dist@4')]);
  const path = (name: string) => join(scratch, 'project', name);
  mkdirSync(path('.'));
  writeFileSync(path('package.json'), JSON.stringify({ type: 'module', dependencies: { 'pg-runner': tarball } }));
  // Yarn does not read npm's settings, and in CI it would refuse to write its lockfile.
  const { stdout: registry } = await shellIn(scratch)`npm config get registry`;
  const env = { ...USER_ENV, YARN_NPM_REGISTRY_SERVER: registry, YARN_ENABLE_IMMUTABLE_INSTALLS: 'false' };
  const run = shellIn(path('.'))({ env });
  const yarn = join(tools, 'yarn');
  await run`${yarn} install`;
  assert.deepEqual([existsSync(path('.pnp.cjs')), existsSync(path('node_modules'))], [true, false]);
  await run`${yarn} runner init`;
  writeFileSync(path('runners/spins.ts'), SPINS);
  const worker = run({ reject: false, detached: true, all: true })`${yarn} runner start --concurrency 1`;
  let log = '';
  worker.all.on('data', (chunk) => (log += chunk));
  t.after(() => worker.exitCode === null && worker.signalCode === null && process.kill(-worker.pid, 'SIGKILL'));

  await t.test('a TypeScript task runs on the embedded database', async () => {
    await until('the worker has started', () => log.includes('worker started') || worker.exitCode !== null, 120_000);
    assert.match(log, /"tasks":\["hello","spins"\]/);
    assert.equal((await run`${yarn} runner enqueue hello ${'{ "name": "Ada" }'} --wait`).stdout, '"Hello, Ada!"');
  });

  await t.test('a child in a busy loop dies when its worker is killed', async (t) => {
    await run`${yarn} runner enqueue spins`;
    await until('the child spins', () => existsSync(path('pids.json')));
    const pids = JSON.parse(readFileSync(path('pids.json'), 'utf8'));
    t.after(() => isAlive(pids.child) && process.kill(pids.child, 'SIGKILL'));
    process.kill(pids.worker, 'SIGKILL');
    await until('the child is gone', () => !isAlive(pids.child));
    const server = Number(readFileSync(path('.runner/server.pid'), 'utf8'));
    await until('the embedded database has left', () => !isAlive(server));
  });
});
