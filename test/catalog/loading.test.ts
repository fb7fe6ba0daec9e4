import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { installInto } from '../support/install.ts';
import { SERVICE_USER } from '../support/postgres.ts';
import { project, taskModule } from '../support/project.ts';

for (const type of ['module', 'commonjs', undefined]) {
  test(`every kind of module loads with its imports, in a project whose type is ${type}`, async (t) => {
    const app = project(t);
    app.write('package.json', JSON.stringify({ type }));
    app.write('tsconfig.json', '{ "compilerOptions": { "paths": { "@/*": ["./lib/*"] } } }');
    app.write('lib/unit.ts', "export enum Unit { Metre = 'm' }\nexport interface Shape { x: number }");
    app.write('lib/old.cjs', 'exports.old = 1;');
    app.write('lib/data.json', '{ "n": 2 }');
    const imports = (from) => `import { task } from 'pg-runner'; import { Unit } from '${from}';`;
    const modules = {
      'a.ts': `${imports('../lib/unit.js')} export default task({ run: (): string => Unit.Metre });`,
      'b.mts': `${imports('../lib/unit.ts')} await 0; export default async () => Unit.Metre;`,
      'c.cts': `${imports('../lib/unit')} export = task({ run: () => Unit.Metre });`,
      'd.mjs': `${imports('../lib/unit.ts')} export default () => Unit.Metre;`,
      'e.cjs':
        "const { task } = require('pg-runner'); module.exports = task({ run: () => require('../lib/unit.ts').Unit.Metre });",
      'f.js': "export default () => 'm';",
      'g.js': type === 'module' ? "export default () => 'm';" : "module.exports = () => 'm';",
      'h.ts': `${imports('@/unit')} const unit = await Promise.resolve(Unit.Metre); export default () => unit;`,
      'i.ts':
        "import { old } from '../lib/old.cjs'; import data from '../lib/data.json'; export default () => old + data.n === 3 && 'm';",
      'j.ts':
        "import { z } from 'zod'; export default async () => z.string().parse((await import('../lib/data.json')).default.n === 2 && 'm');",
      'mail/send.TS': "\ufeffconst unit: string = 'm';\r\n\r\nexport default () => unit;\r\n",
    };
    for (const [file, source] of Object.entries(modules)) app.write(`runners/${file}`, source);
    await app.worker();
    assert.deepEqual(
      app.logs.filter(({ level }) => level >= 50).map(({ msg }) => msg),
      [],
    );
    for (const file of Object.keys(modules))
      assert.equal((await app.run(file.replace(/\.\w+$/, ''))).result, 'm', file);
  });

  test(`TypeScript sees its own place and its own lines, in a project whose type is ${type}`, async (t) => {
    const app = project(t);
    app.write('package.json', JSON.stringify({ type }));
    app.write('lib/deep.ts', "type Gone = 1;\n\nexport function fail(): Gone {\n  throw new RangeError('deep');\n}");
    app.write(
      'runners/fails.ts',
      "import { fail } from '../lib/deep';\ninterface Gone {}\nexport default () => {\n  fail();\n};",
    );
    app.write(
      'runners/where.ts',
      "const name = 'zod';\nexport default async () => [import.meta.url, __dirname, 'z' in (await import(name))];",
    );
    await app.worker();
    const { error } = await app.run('fails', {}, { maxAttempts: 1 });
    assert.equal(error.module, app.path('lib/deep.ts'));
    assert.ok(error.stack.includes(`${app.path('lib/deep.ts')}:4:9`), error.stack);
    // In tsc's CommonJS, V8 places a call of an imported function at its bracket.
    assert.ok(error.stack.includes(`${app.path('runners/fails.ts')}:4:${type === 'module' ? 3 : 7}`), error.stack);
    assert.deepEqual((await app.run('where')).result, [
      pathToFileURL(app.path('runners/where.ts')).href,
      app.path('runners'),
      true,
    ]);
  });
}

test('a module that two tasks import is loaded once in a child', async (t) => {
  const app = project(t);
  app.write('lib/count.ts', 'let count = 0; export const next = (): number => ++count;');
  for (const name of ['a', 'b']) app.write(`runners/${name}.ts`, "export { next as default } from '../lib/count.ts';");
  await app.worker();
  assert.deepEqual([(await app.run('a')).result, (await app.run('b')).result], [1, 2]);
});

test('helpers, tests and declarations are not tasks', async (t) => {
  const app = project(t, { real: '() => 1' });
  for (const file of [
    '_lib.ts',
    '.hidden.js',
    '_lib/a.ts',
    '.git/a.js',
    'a.test.ts',
    'a.spec.js',
    'a.d.ts',
    'node_modules/a/index.js',
    'a.md',
  ]) {
    app.write(`runners/${file}`, 'export default () => 1;');
  }
  await app.worker();
  assert.deepEqual((await app.logged(/worker started/)).tasks, ['real']);
});

test('two files with one task name, or no folder, stop the worker from starting', async (t) => {
  const app = project(t, { twin: '() => 1' });
  app.write('runners/twin.ts', 'export default () => 2;');
  await assert.rejects(app.worker(), /both the task "twin": .*twin\.js and .*twin\.ts/);
  await assert.rejects(app.worker({ runners: app.path('nowhere') }), /no runners folder at .*nowhere/);
});

test('a broken module is reported with its file and cause, and its jobs wait unspent while the others run', async (t) => {
  const app = project(t, { fine: '() => 1' });
  const broken = {
    syntax: ['const a = ;', /syntax\.ts:1:11: Expression expected/],
    missing: ["import './nothing'; export default () => 1;", /Cannot find module '.*nothing'/],
    throws: ["\nthrow new TypeError('no config'); export {};", /TypeError: no config\n.*throws\.ts:2/],
    exits: ["console.error('bye'); process.exit(3);", /exited with code 3 while loading:\nbye/],
    spins: ['for (;;);', /still loading after 3s/],
    waits: ['await new Promise(() => {}); export {};', /still loading after 3s/],
    empty: ['export const a = 1;', /no default export/],
    option: [taskModule("task({ timout: '1s', run() {} })"), /The nearest is "timeout"\n.*option\.ts/],
  };
  for (const [name, [source]] of Object.entries(broken)) app.write(`runners/${name}.ts`, source);
  await app.queue.addMany(Object.keys(broken).map((task) => ({ task })));
  const worker = await app.worker({ loadTimeout: '3s', unknownTaskGrace: 0 });
  assert.equal((await app.run('fine')).result, 1);
  await worker.idle();
  for (const [name, [, cause]] of Object.entries(broken)) {
    const { msg } = app.logs.find(({ task, level }) => task === name && level === 50);
    assert.ok(msg.startsWith(app.path(`runners/${name}.ts`)));
    assert.match(msg, cause);
    const [{ status, attempt }] = await app.queue.list({ task: name });
    assert.deepEqual([status, attempt], ['pending', 0]);
  }
});

test('a fixed module runs its waiting jobs with no restart', async (t) => {
  const app = project(t);
  app.write('runners/late.ts', "export { default } from '../lib/late.ts';");
  app.write('lib/late.ts', 'export default () => {');
  const id = await app.add('late');
  await app.worker();
  app.write('lib/late.ts', "export default () => 'mended';");
  const { result, attempt } = await app.finished(id);
  assert.deepEqual([result, attempt], ['mended', 1]);
});

for (const [how, failure, shown] of [
  ['throws', "throw new Error('cold cache')", /cold cache/],
  ['exits', 'process.exit(7)', /exited with code 7/],
  ['hangs', 'for (;;);', /still loading/],
]) {
  test(`a module that ${how} on one import in a child shows why, and costs its job nothing`, async (t) => {
    const app = project(t);
    app.write('runners/once.js', taskModule('() => 1', `if (isOpen('fail')) { ${failure} }`));
    await app.worker({ loadTimeout: '2s' });
    app.open('fail');
    const id = await app.add('once');
    await app.logged(shown);
    app.write('runners/once.js', taskModule('() => 1'));
    const { attempt, errors } = await app.finished(id);
    assert.deepEqual([attempt, errors], [1, []]);
  });
}

test('only children import task modules, and importing the package there loads nothing heavy', async (t) => {
  const app = project(t);
  const loaded =
    '() => Object.keys(createRequire(import.meta.url).cache).filter((file) => /node_modules.(pg|pino|cross-spawn|esbuild)\\//.test(file))';
  app.write(
    'runners/a.js',
    taskModule(loaded, "import { createRequire } from 'node:module'; note('importer', process.pid);"),
  );
  await app.worker();
  assert.deepEqual((await app.run('a')).result, []);
  assert.ok(app.notes('importer').length > 0 && !app.notes('importer').includes(process.pid));
});

test('a folder that cannot be read is named, and stops the start unless it is untrusted or holds no tasks', async (t) => {
  const app = project(t, { a: '() => 1' });
  const folders = ['billing', 'untrusted/tenant', '_shared', '.cache', 'lost+found'];
  const setMode = (names, mode) => {
    for (const name of names) chmodSync(app.path(`runners/${name}`), mode);
  };
  for (const name of folders) app.write(`runners/${name}/b.js`, 'export default () => 2;');
  const cli = installInto(app.folder, SERVICE_USER);
  setMode(folders, 0);
  app.onEnd(() => setMode(folders, 0o755));

  const { exitCode, stderr } = await app.node([cli, 'start'], { ...SERVICE_USER, timeout: 30_000 });
  assert.match(stderr, /runners\/billing\/ cannot be read/);
  assert.notEqual(exitCode, 0);

  setMode(['billing'], 0o755);
  const worker = await app.workerProcess([], { ...SERVICE_USER, cli });
  await worker.said('untrusted/tenant/ cannot be read');
  assert.equal((await app.run('billing/b')).result, 2);
});
