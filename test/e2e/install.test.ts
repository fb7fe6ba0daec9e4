import assert from 'node:assert/strict';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { execa } from 'execa';
import { ROOT } from '../support/project.ts';
import { shellIn } from '../support/tarball.ts';
import { tsc } from '../support/tsc.ts';
import { isAlive, until } from '../support/until.ts';

const scratch = mkdtempSync(join(tmpdir(), 'pg-runner-install-'));
after(() => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));

/** The checkout as it stands, committed to a repository of its own: packing it here would rebuild under other tests. */
async function repository(): Promise<string> {
  const copy = join(scratch, 'repository');
  const { stdout } = await shellIn(ROOT)`git ls-files --cached --others --exclude-standard`;
  for (const file of stdout.split('\n')) cpSync(join(ROOT, file), join(copy, file));
  for (const args of [
    ['init'],
    ['add', '.'],
    ['-c', 'user.name=test', '-c', 'user.email=test@localhost', 'commit', '-m', 'all'],
  ]) {
    await shellIn(copy)`git ${args}`;
  }
  return copy;
}

const source = repository();
const tarball = source.then(async (copy) => {
  const { stdout } = await shellIn(scratch)`npm pack --silent --prefer-offline ${copy}`;
  return join(scratch, stdout);
});

test('publint and Are the Types Wrong find nothing', async () => {
  const tools = execa({ cwd: ROOT, preferLocal: true });
  assert.match((await tools`publint run --strict ${await tarball}`).stdout, /All good/);
  await tools`attw ${await tarball}`;
});

for (const [name, specifier] of [
  ['its tarball', () => tarball],
  ['a git URL', async () => `git+file://${await source}`],
]) {
  test(`installed from ${name}, it runs a first job in an ESM and in a CommonJS project`, async (t) => {
    const cwd = mkdtempSync(join(scratch, 'project-'));
    const manifest = join(cwd, 'package.json');
    writeFileSync(manifest, '{}');
    await shellIn(cwd)`npm install --prefer-offline --no-audit --no-fund ${await specifier()}`;
    const runner = join(cwd, 'node_modules/.bin/runner');

    for (const type of ['module', 'commonjs']) {
      for (const made of ['runners', '.gitignore']) rmSync(join(cwd, made), { recursive: true, force: true });
      writeFileSync(manifest, JSON.stringify({ ...JSON.parse(readFileSync(manifest, 'utf8')), type }));
      await shellIn(cwd)`${runner} init`;
      const worker = shellIn(cwd)({ reject: false })`${runner} start --concurrency 1 --dashboard 0`;
      t.after(() => worker.kill('SIGKILL'));
      const [url] = /http:\S+/.exec(await new Promise((resolve) => worker.stderr.once('data', resolve)));
      assert.equal((await shellIn(cwd)`${runner} enqueue hello ${'{"name": "Ada"}'} --wait`).stdout, '"Hello, Ada!"');
      assert.equal(
        (await fetch(new URL('/app.js', url))).headers.get('content-type'),
        'text/javascript; charset=utf-8',
      );
      worker.kill('SIGTERM');
      assert.equal((await worker).exitCode, 0);

      await shellIn(cwd)`${runner} types`;
      assert.equal(await tsc(cwd, ['runners/hello.ts', 'runners.d.ts']), '');
      assert.equal(readFileSync(join(cwd, '.gitignore'), 'utf8'), '.runner/\n');
    }
    const server = Number(readFileSync(join(cwd, '.runner/server.pid'), 'utf8'));
    await until('the embedded database has left', () => !isAlive(server));
  });
}
