import assert from 'node:assert/strict';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  unlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { test } from 'node:test';
import { project } from '../support/project.ts';

function cached(t) {
  const app = project(t);
  const folder = app.path('cache/pg-runner');
  app.write('runners/a.ts', "export default (): string => 'source';");
  const entries = () => readdirSync(folder).flatMap((name) => (name === 'pruned' ? [] : `${folder}/${name}`));
  return {
    app,
    folder,
    entries,
    rewrite(change) {
      for (const file of entries()) writeFileSync(file, change(readFileSync(file, 'utf8')));
    },
    async start(cache = app.path('cache')) {
      const id = await app.add('a');
      const { stderr, exitCode } = await app.cli(['start', '--once'], { env: { XDG_CACHE_HOME: cache } });
      assert.equal(exitCode, 0, stderr);
      return (await app.queue.get(id)).result;
    },
  };
}

test('a second start runs what the first has cached, until the source or the tsconfig changes', async (t) => {
  const { app, start, rewrite } = cached(t);
  const markCache = () => rewrite((text) => text.replace(/source|other/, 'cached'));
  assert.equal(await start(), 'source');
  markCache();
  assert.equal(await start(), 'cached');
  app.write('tsconfig.json', '{ "compilerOptions": { "experimentalDecorators": true } }');
  assert.equal(await start(), 'source');
  markCache();
  app.write('runners/a.ts', "export default (): string => 'other';");
  assert.equal(await start(), 'other');
});

test('a cache that is damaged, open to other users or impossible is done without', async (t) => {
  const { app, folder, start, rewrite } = cached(t);
  await start();
  rewrite((text) => text.slice(0, 20));
  assert.equal(await start(), 'source');
  rewrite((text) => text.replace('source', 'planted'));
  chmodSync(folder, 0o777);
  assert.equal(await start(), 'source');
  assert.equal(await start(app.path('package.json')), 'source');
});

test('entries that have not been used for a month are removed', async (t) => {
  const { folder, start, entries } = cached(t);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (const [name, days] of Object.entries({ old: 40, recent: 20 })) {
    const time = new Date(Date.now() - days * 86_400_000);
    writeFileSync(`${folder}/${name}`, '');
    utimesSync(`${folder}/${name}`, time, time);
  }
  await start();
  assert.deepEqual([existsSync(`${folder}/old`), existsSync(`${folder}/recent`), entries().length], [false, true, 2]);
});

test('code that depends on types is compiled again when an import leads somewhere new', async (t) => {
  const { app, start } = cached(t);
  app.write(
    'tsconfig.json',
    '{ "compilerOptions": { "experimentalDecorators": true, "emitDecoratorMetadata": true } }',
  );
  app.write(
    'runners/a.ts',
    `import type { Generated } from '../lib/generated'; import type { Linked } from 'linked';
    const seen: string[] = [];
    (Reflect as any).metadata = (_: string, type: Function) => () => void seen.push(type.name);
    const Mark = (..._: unknown[]) => {};
    class A { @Mark a!: Generated; @Mark b!: Linked; @Mark c!: Global; }
    export default () => seen.join();`,
  );
  app.write('package.json', '{}');
  app.write('lib/other.ts', '');
  app.write('node_modules/.store/1/index.d.ts', 'export type Linked = string;');
  app.write('node_modules/.store/2/index.d.ts', 'export type Linked = number;');
  symlinkSync('.store/1', app.path('node_modules/linked'));
  assert.equal(await start(), 'Object,String,Object');
  app.write('lib/generated.ts', 'export type Generated = string;');
  assert.equal(await start(), 'String,String,Object');
  unlinkSync(app.path('node_modules/linked'));
  symlinkSync('.store/2', app.path('node_modules/linked'));
  assert.equal(await start(), 'String,Number,Object');
  app.write('lib/global.d.ts', 'type Global = boolean;');
  assert.equal(await start(), 'String,Number,Boolean');
});
