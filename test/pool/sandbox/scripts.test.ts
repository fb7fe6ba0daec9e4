import assert from 'node:assert/strict';
import { chmodSync, chownSync, mkdirSync, symlinkSync } from 'node:fs';
import { test } from 'node:test';
import { installInto } from '../../support/install.ts';
import { SERVICE_USER } from '../../support/postgres.ts';
import { project } from '../../support/project.ts';
import { needsSandbox, tenantProject } from './tenant.ts';

const RUN = 'export default async ({ code, input }: any, ctx: any) => (await ctx.load(code)).default(input);';

function install(app, folder, manifest = {}, source = `module.exports = '${folder}';`) {
  app.write(`${folder}/package.json`, JSON.stringify(manifest));
  app.write(`${folder}/index.js`, source);
}

test('ctx.load', needsSandbox, async (t) => {
  const app = project(t);
  for (const name of ['trusted', 'untrusted/script']) app.write(`runners/${name}.ts`, RUN);
  install(app, 'node_modules/outer');
  install(app, 'runners/node_modules/inner');
  await app.worker({ retryBase: '1ms', sandbox: { 'untrusted/*': { reuse: 'key' } } });
  const run = (code, options = {}, input = null) =>
    app.run('untrusted/script', { code, input }, { key: 'k', ...options });

  await t.test('imports JavaScript and TypeScript, with packages and a top-level await', async () => {
    assert.equal((await run('export default (n) => n * 2', {}, 21)).result, 42);
    const code = `import { z, ZodType } from 'zod'; import { basename } from 'node:path'; import outer from 'outer';
      enum Size { Small = 1, Large }
      const same = <T,>(value: T) => value, inner = await import('inner'), schema: ZodType = z.number();
      export default () => [schema.parse(Size.Large), same<string>(basename('a/b')), outer, inner.default];`;
    assert.deepEqual((await run(code)).result, [2, 'b', 'node_modules/outer', 'runners/node_modules/inner']);
  });

  await t.test("a stack points at the source's own line", async () => {
    const { error } = await run('interface A {\n  a: 1;\n}\n\nexport default (): A => {\n  throw new Error("no");\n};');
    assert.match(error.stack.split('\n')[1], /script\.ts:6:9/);
  });

  await t.test('a syntax error says where it is, and is not retried', async () => {
    for (const [code, message] of [
      ['// é€\nconst é = "€€€"; const = 1;', /^script\.ts:2:24: /],
      ['let a; let a;', /^script\.ts:1:\d+: .*already/],
      ['export default /(/;', /^script\.ts.*(regular expression|group)/i],
      ["import { nothing } from 'node:path'; nothing();", /does not provide an export named/],
    ]) {
      const { status, attempt, error } = await run(code);
      assert.deepEqual([status, attempt, error.type], ['failed', 1, 'SyntaxError'], code);
      assert.match(error.message, message);
    }
  });

  await t.test('what the script throws as it loads is retried, and loads it anew', async () => {
    const { result, attempt } = await run(
      "if (!globalThis.tried) { globalThis.tried = true; JSON.parse('{'); } export default () => 1;",
    );
    assert.deepEqual([result, attempt], [1, 2]);
  });

  await t.test("a script is cached in its key's sandbox only", async () => {
    const counts = [];
    for (const key of ['a', 'a', 'b', 'a'])
      counts.push((await run('let n = 0; export default () => ++n;', { key })).result);
    assert.deepEqual(counts, [1, 2, 1, 3]);
  });

  await t.test("it loads under the job's limits", async () => {
    assert.equal((await run('for (;;);', { maxCpu: '100ms' })).error.type, 'CpuLimitError');
    assert.equal(
      (await run('const a = []; for (;;) a.push(Buffer.alloc(1e7, 1));', { maxMemory: '128MB' })).error.type,
      'OutOfMemoryError',
    );
  });

  await t.test('it refuses anything but text, and to run outside a sandbox', async () => {
    assert.match((await run(1)).error.message, /takes source text, but got number/);
    const { attempt, error } = await app.run('trusted', { code: 'export default () => 1' });
    assert.deepEqual([attempt, /only in a sandbox/.test(error.message)], [1, true]);
  });
});

for (const layout of ['linked', 'copied'])
  test(`packages shows only those named and what they need, with pg-runner ${layout}`, needsSandbox, async (t) => {
    const app = project(t);
    const cli = layout === 'copied' ? installInto(app.folder) : undefined;
    for (const name of ['script', 'typo']) app.write(`runners/untrusted/${name}.ts`, `import 'pg-runner'; ${RUN}`);
    const manifest = {
      dependencies: { needed: '1' },
      peerDependencies: { private: '1' },
      peerDependenciesMeta: { private: { optional: true } },
    };
    install(app, 'node_modules/named', manifest, "module.exports = require('needed');");
    for (const name of ['needed', 'private']) install(app, `node_modules/${name}`);
    // As pnpm lays packages out.
    const store = 'node_modules/.pnpm';
    install(app, `${store}/a/node_modules/@scope/a`, { dependencies: { b: '1' } }, "module.exports = require('b');");
    install(app, `${store}/b/node_modules/b`);
    mkdirSync(app.path('node_modules/@scope'), { recursive: true });
    symlinkSync('../.pnpm/a/node_modules/@scope/a', app.path('node_modules/@scope/a'));
    symlinkSync('../../b/node_modules/b', app.path(`${store}/a/node_modules/b`));
    const sandbox = {
      'untrusted/*': { packages: ['named'], maxAttempts: 1 },
      'untrusted/script': { packages: ['@scope/a'] },
      'untrusted/typo': { packages: ['nmaed'] },
    };
    app.write('runner.config.js', `export default ${JSON.stringify({ sandbox })};`);
    const worker = await app.workerProcess([], { cli });
    await worker.said('granted the package nmaed, which is not installed');

    const code = `import fs from 'node:fs';
      export default async (folder) => [fs.existsSync(folder), ...await Promise.all(['named', '@scope/a', 'private', 'zod', 'pg'].map(
        (name) => import(name).then((module) => module.default, (error) => /Cannot find package '(.*?)'/.exec(error.message)?.[1] ?? error.message)))];`;
    const { result, error } = await app.run('untrusted/script', { code, input: app.path('node_modules/private') });
    assert.deepEqual(error ?? result, [
      false,
      'node_modules/needed',
      `${store}/b/node_modules/b`,
      'private',
      'zod',
      'pg',
    ]);
  });

if (SERVICE_USER)
  test(
    "a root worker's grant of a private folder opens no private file among the packages",
    needsSandbox,
    async (t) => {
      const app = tenantProject(t);
      const files = [
        'in/file',
        'node_modules/x/theirs',
        'node_modules/x/roots',
        'node_modules/closed/file',
        'node_modules/x/open',
      ];
      for (const file of files) app.write(file, 'read');
      for (const path of ['in/file', 'node_modules/x/theirs'])
        chownSync(app.path(path), SERVICE_USER.uid, SERVICE_USER.gid);
      for (const path of ['in', ...files.slice(0, 3), 'node_modules/closed']) chmodSync(app.path(path), 0o700);
      await app.worker({ sandbox: { 'untrusted/a': { input: app.path('in') } } });
      const code =
        "return given.map((file) => { try { return fs.readFileSync(file, 'utf8'); } catch (error) { return error.code; } })";
      const given = ['/input/file', ...files.slice(1).map(app.path)];
      assert.deepEqual(await app.outcome(code, { given }), ['read', 'EACCES', 'EACCES', 'ENOENT', 'read']);
    },
  );
