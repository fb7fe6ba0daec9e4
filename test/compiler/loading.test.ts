import assert from 'node:assert/strict';
import { test } from 'node:test';
import { project } from '../support/project.ts';

test('plain JavaScript imports a file with no extension, and JSON, though no task is TypeScript', async (t) => {
  const app = project(t);
  app.write('lib/a.js', 'export const a = 1;');
  app.write('lib/b.json', '2');
  app.write('runners/a.js', "import { a } from '../lib/a'; export default { fresh: true, run: () => a };");
  app.write('runners/b.js', "import b from '../lib/b.json'; export default { fresh: true, run: () => b };");
  await app.worker();
  assert.deepEqual([(await app.run('a')).result, (await app.run('b')).result], [1, 2]);
});

for (const type of ['module', 'commonjs']) {
  test(`paths work in a folder whose name has characters that URLs reserve, with type ${type}`, async (t) => {
    const app = project(t);
    const root = 'a b#c%20d?e';
    app.write(`${root}/package.json`, JSON.stringify({ type }));
    app.write(`${root}/tsconfig.json`, '{ "compilerOptions": { "paths": { "@/*": ["./lib/*"] } } }');
    app.write(`${root}/lib/a.ts`, 'export const a: number = 1;');
    app.write(`${root}/lib/b.ts`, 'export const b: number = 2;');
    app.write(
      `${root}/runners/a.ts`,
      "import { a } from '@/a'; export default () => a + require(__dirname + '/../lib/b').b;",
    );
    await app.worker({ runners: app.path(`${root}/runners`) });
    assert.equal((await app.run('a')).result, 3);
  });

  test(`with no TypeScript loader, TestQueue reaches files by URL and through a package, with type ${type}`, async (t) => {
    const app = project(t);
    app.write('package.json', JSON.stringify({ type }));
    app.write(
      'node_modules/orm/index.js',
      type === 'module'
        ? 'exports.load = (url) => import(url.href);'
        : "exports.load = (url) => require(require('node:url').fileURLToPath(url));",
    );
    app.write('lib/entity.ts', "export enum Entity { Name = 'entity' }");
    app.write('lib/other.ts', "export enum Other { Name = 'other' }");
    app.write(
      'runners/a.ts',
      `import { load } from 'orm';
      enum Folder { Lib = '../lib/' }
      const at = (name: string) => new URL(Folder.Lib + name, import.meta.url);
      export default async () => [(await load(at('entity.ts'))).Entity.Name, (await import(at('other.ts').href)).Other.Name];`,
    );
    app.write(
      'main.mjs',
      `import { TestQueue } from 'pg-runner/testing';
      const q = new TestQueue({ runners: './runners' });
      await q.add('a');
      const { result, error } = await q.processNext();
      console.log(String(error ?? result));`,
    );
    const { stdout, stderr } = await app.node(['main.mjs']);
    assert.equal(stdout, 'entity,other', stderr);
  });
}

test('a config file in a CommonJS project imports TypeScript that is ESM, and has one copy of it', async (t) => {
  const app = project(t, { a: '() => 1' });
  app.write('package.json', '{}');
  app.write('runners/package.json', '{ "type": "module" }');
  app.write(
    'tsconfig.json',
    '{ "compilerOptions": { "experimentalDecorators": true, "emitDecoratorMetadata": true } }',
  );
  app.write('lib/state.mts', "export const seen: string[] = []; export enum Kind { A = 'a' }");
  app.write(
    'lib/entity.mts',
    `import { Kind, seen } from './state.mjs';
    (Reflect as any).metadata = (_: string, type: Function) => () => void seen.push(type.name);
    const Mark = (..._: unknown[]) => {};
    export class Entity { @Mark kind!: Kind; }`,
  );
  app.write(
    'runner.config.ts',
    `import './lib/entity.mjs'; import { seen } from './lib/state.mjs';
    console.error('seen:', seen.join());
    export default {};`,
  );
  const { exitCode, stderr } = await app.cli(['tasks']);
  assert.equal(exitCode, 0, stderr);
  assert.match(stderr, /seen: String$/m);
});

test("TestQueue gives a task `__dirname` where Node's own type stripping would not", async (t) => {
  const app = project(t);
  app.write('runners/a.ts', 'const folder: string = __dirname; export default () => folder;');
  app.write(
    'run.js',
    `import { TestQueue } from 'pg-runner/testing';
    const q = new TestQueue({ runners: './runners' });
    await q.add('a');
    console.log((await q.processNext()).result);`,
  );
  const { stdout, stderr } = await app.node(['run.js']);
  assert.equal(stdout, app.path('runners'), stderr);
});
