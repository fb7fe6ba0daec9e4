import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { bareFolder } from '../support/bundle.ts';
import { installTool, packBuild, shellIn, USER_ENV } from '../support/tarball.ts';
import { isAlive, until } from '../support/until.ts';

test("under Yarn Plug'n'Play a TypeScript task runs on the embedded database", async (t) => {
  const scratch = bareFolder(t);
  const [tarball, tools] = await Promise.all([packBuild(scratch), installTool(scratch, '@yarnpkg/cli-dist@4')]);
  const cwd = join(scratch, 'project');
  mkdirSync(cwd);
  writeFileSync(join(cwd, 'package.json'), JSON.stringify({ type: 'module', dependencies: { 'pg-runner': tarball } }));
  // Yarn does not read npm's settings, and in CI it would refuse to write its lockfile.
  const { stdout: registry } = await shellIn(scratch)`npm config get registry`;
  const env = { ...USER_ENV, YARN_NPM_REGISTRY_SERVER: registry, YARN_ENABLE_IMMUTABLE_INSTALLS: 'false' };
  const yarn = async (...args: string[]) => (await shellIn(cwd)({ env })(join(tools, 'yarn'), args)).stdout;
  await yarn('install');
  assert.deepEqual([existsSync(join(cwd, '.pnp.cjs')), existsSync(join(cwd, 'node_modules'))], [true, false]);

  await yarn('runner', 'init');
  assert.equal(await yarn('runner', 'enqueue', 'hello', '{ "name": "Ada" }'), '1');
  const log = await yarn('runner', 'start', '--once', '--concurrency', '1');
  assert.equal(JSON.parse(await yarn('runner', 'jobs', 'show', '1', '--json')).result, 'Hello, Ada!', log);
  const server = Number(readFileSync(join(cwd, '.runner/server.pid'), 'utf8'));
  await until('the embedded database has left', () => !isAlive(server));
});
