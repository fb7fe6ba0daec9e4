import assert from 'node:assert/strict';
import { test } from 'node:test';
import { project } from '../support/project.ts';
import { until } from '../support/until.ts';

function projectOf(t, files) {
  const app = project(t);
  app.write('package.json', '{}');
  for (const [file, content] of Object.entries(files))
    app.write(file, typeof content === 'string' ? content : JSON.stringify(content));
  return app;
}

const METADATA = `const seen: string[] = [];
  (Reflect as any).metadata = (_: string, type: Function) => () => void seen.push(type.name);
  const Mark = (..._: unknown[]) => {};`;
const DECORATORS = { experimentalDecorators: true, emitDecoratorMetadata: true };

test('a tsconfig that extends a pruned package stops the start, unless the tasks are built JavaScript', async (t) => {
  const app = projectOf(t, {
    'tsconfig.json': { extends: '@acme/tsconfig/base.json' },
    'runners/a.ts': 'export default () => 1;',
    'dist/runners/a.js': 'module.exports = () => 2;',
  });
  const { exitCode, stderr } = await app.cli(['start', '--once']);
  assert.equal(exitCode, 1);
  assert.match(stderr, /tsconfig\.json: "extends" names @acme\/tsconfig\/base\.json.*devDependencies/);
  await app.worker({ runners: app.path('dist/runners') });
  assert.equal((await app.run('a')).result, 2);
});

test("tsc's output reaches the built file through paths, never the source", async (t) => {
  const app = projectOf(t, {
    'tsconfig.json': { compilerOptions: { baseUrl: '.', paths: { '@/*': ['src/*'] } } },
    'tsconfig.build.json': { extends: './tsconfig.json', compilerOptions: { outDir: 'dist' } },
    'src/lib.ts': "export const from = 'source';",
    'src/unbuilt.ts': "export const from = 'source';",
    'dist/lib.js': "exports.from = 'built';",
    'dist/runners/a.js': "exports.__esModule = true; exports.default = () => require('@/lib').from;",
    'dist/runners/b.js': "module.exports = () => require('@/unbuilt').from;",
  });
  await app.worker({ runners: app.path('dist/runners') });
  assert.equal((await app.run('a')).result, 'built');
  await app.logged(/b\.js does not load.*"paths" leads from "@\/unbuilt" to .*src\/unbuilt\.ts/);
});

test('a project on TypeScript 5 keeps its defaults, its baseUrl and its callable namespace imports', async (t) => {
  const app = projectOf(t, {
    'package.json': { devDependencies: { typescript: '^5.1.3' } },
    'tsconfig.json': { compilerOptions: { module: 'commonjs', baseUrl: './', ...DECORATORS } },
    'node_modules/callable/index.js': "module.exports = () => 'package';",
    'callable/index.ts': "export default () => 'a folder of the same name';",
    'src/role.ts': "export enum Role { Admin = 'admin' }",
    'runners/a.ts': `import * as call from 'callable'; import { Role } from 'src/role'; ${METADATA}
      class A { @Mark role!: Role; @Mark name!: string | null; }
      export default () => [call(), seen, Object.keys(new A())];`,
  });
  await app.worker();
  assert.deepEqual((await app.run('a')).result, ['package', ['String', 'String'], []]);
});

test('each file takes the tsconfig that includes it, however that was saved', async (t) => {
  const fields = 'class A { a?: number } export default () => Object.keys(new A());';
  const app = projectOf(t, {
    'tsconfig.json':
      '\ufeff// A solution.\r\n{ "files": [], "references": [{ "path": "./tsconfig.jobs.json" },], }\r\n',
    'tsconfig.jobs.json': { compilerOptions: { useDefineForClassFields: false }, include: ['runners'] },
    'packages/other/tsconfig.json': { compilerOptions: { target: 'ES2022' } },
    'packages/other/index.ts': fields,
    'runners/own.ts': fields,
    'runners/other.ts': "export { default } from '../packages/other';",
  });
  await app.worker();
  assert.deepEqual([(await app.run('own')).result, (await app.run('other')).result], [[], ['a']]);
});

test('a setting that cannot be honoured is named', async (t) => {
  const app = projectOf(t, {
    'tsconfig.json': { compilerOptions: { importsNotUsedAsValues: 'preserve' } },
    'runners/a.ts': 'export default () => 1;',
  });
  await assert.rejects(app.worker(), /"importsNotUsedAsValues" is not supported/);
});

test('.tsx and .jsx files are tasks, and runner types declares them', async (t) => {
  const app = projectOf(t, {
    'tsconfig.json': { compilerOptions: { jsx: 'preserve', jsxImportSource: 'view' } },
    'node_modules/view/jsx-runtime.js': "exports.jsx = (tag, { children }) => '<' + tag + '>' + children;",
    'runners/mail.tsx': 'export default ({ name }: { name: string }) => <b>{name}</b>;',
    'runners/page.jsx': 'export default () => <i>page</i>;',
  });
  await app.worker();
  assert.equal((await app.run('mail', { name: 'Ada' })).result, '<b>Ada');
  assert.equal((await app.run('page')).result, '<i>page');
  assert.match((await app.cli(['types'])).stderr, /declares 2 tasks/);
});

test('with watch, a change to a tsconfig, a type or a file behind a computed name takes effect', async (t) => {
  const app = projectOf(t, {
    'base.json': { compilerOptions: DECORATORS },
    'tsconfig.json': { extends: './base.json' },
    'lib/id.ts': 'export type Id = string;',
    'lib/late.ts': 'export const late = 1;',
    'runners/a.ts': `import type { Id } from '../lib/id'; ${METADATA}
      class A { @Mark id!: Id; }
      export default async ({ name = 'late' }) => [...seen, (await import('../lib/' + name)).late].join();`,
  });
  await app.worker({ watch: true });
  const gives = (expected) => until(`it gives ${expected}`, async () => (await app.run('a')).result === expected);
  await gives('String,1');
  app.write('lib/id.ts', 'export type Id = number;');
  await gives('Number,1');
  app.write('lib/late.ts', 'export const late = 2;');
  await gives('Number,2');
  app.write('base.json', '{ "compilerOptions": { "experimentalDecorators": true } }');
  await gives('2');
});

test('a syntax error in plain JavaScript is given with its place', async (t) => {
  const app = projectOf(t, {
    'runners/a.mjs': "export { default } from './_b.mjs';",
    'runners/_b.mjs': '\nconst a = ;',
  });
  await app.worker();
  await app.logged(/a\.mjs does not load.*_b\.mjs:2:11: Expression expected/);
});

test('a module that is mended through a file that others share takes them along, so no child mixes versions', async (t) => {
  const app = projectOf(t, {
    'lib/shared.ts': 'export const version = 1;',
    'runners/a.ts': "import { version } from '../lib/shared'; export default () => version;",
    'runners/b.ts':
      "import { version } from '../lib/shared'; if (version < 2) throw new Error('old'); export default () => version;",
    'runners/c.ts': "import './_missing'; export default () => 'mended';",
  });
  await app.worker();
  assert.equal((await app.run('a')).result, 1);

  app.write('runners/a.ts', "import { version } from '../lib/shared'; export default () => version * 10;");
  app.write('runners/_missing.ts', '');
  assert.equal((await app.run('c')).result, 'mended');
  assert.equal((await app.run('a')).result, 1, 'a mend that shares nothing changes no other task');

  app.write('lib/shared.ts', 'export const version = 2;');
  assert.deepEqual([(await app.run('b')).result, (await app.run('a')).result], [2, 20]);
});

test('in a CommonJS project, top-level await works through cycles, and require() of it is refused', async (t) => {
  const app = projectOf(t, {
    'lib/a.ts':
      "import { b } from './b'; export const a = await Promise.resolve('a'); export const both = () => a + b;",
    'lib/b.ts': "import { both } from './a'; export const b = await (Promise.resolve('b')); export { both };",
    'runners/cycle.ts': "import { both } from '../lib/a'; export default () => both();",
    'runners/esm.mts': "import { both } from '../lib/b'; export default () => both();",
    'runners/_waits.ts': 'export const value = await 1;',
    'runners/sync.cjs': "module.exports = require('./_waits.ts');",
  });
  await app.worker();
  assert.deepEqual([(await app.run('cycle')).result, (await app.run('esm')).result], ['ab', 'ab']);
  await app.logged(/sync\.cjs does not load.*_waits\.ts has a top-level await/);
});

test('a computed import cannot bring in an untrusted TypeScript module', async (t) => {
  const app = projectOf(t, {
    'runners/untrusted/_x.ts': 'export const x = 1;',
    'runners/a.ts': "export default async ({ name }) => (await import('./untrusted/' + name)).x;",
  });
  await app.worker({ maxAttempts: 1 });
  assert.match((await app.run('a', { name: '_x' })).error.message, /may only run in a sandbox/);
});

// tsx gives it a reverse mapping too, so this is not in the corpus.
test("an enum's member that is an imported string is a string, as under tsc", async (t) => {
  const app = projectOf(t, {
    'lib/colour.ts': "export enum Colour { Red = 'red' }",
    'runners/a.ts': "import { Colour } from '../lib/colour'; enum Own { A = Colour.Red } export default () => Own;",
  });
  await app.worker();
  assert.deepEqual((await app.run('a')).result, { A: 'red' });
});

test("TypeScript 5's default target follows module, also where a catalog gives its version", async (t) => {
  const fields = 'class A { field?: number } export default () => Object.keys(new A());';
  const app = projectOf(t, {
    'package.json': { devDependencies: { typescript: 'catalog:' } },
    'node_modules/typescript/package.json': { version: '5.9.2' },
    'runners/old/tsconfig.json': { compilerOptions: { module: 'commonjs' } },
    'runners/old/a.ts': fields,
    'runners/new/tsconfig.json': { compilerOptions: { module: 'nodenext' } },
    'runners/new/a.ts': fields,
  });
  await app.worker();
  assert.deepEqual([(await app.run('old/a')).result, (await app.run('new/a')).result], [[], ['field']]);
});
