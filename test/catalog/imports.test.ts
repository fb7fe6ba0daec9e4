import assert from 'node:assert/strict';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { project } from '../support/project.ts';

const FILES = {
  'lib/helper.ts': "export default (): string => 'ok'; if (require.main === module) throw new Error('ran as main');",
  'lib/waits.ts': "export const value: string = await Promise.resolve('ok');",
  'lib/plain.mjs': "export default 'ok';",
  'lib/env.ts': 'export const seen: unknown = globalThis.configured;',
  'lib/legacy.cjs': "module.exports = Object.fromEntries([['hidden', 'ok']]);",
  'node_modules/esm-only/package.json': '{ "type": "module", "exports": { "import": "./index.js" } }',
  'node_modules/esm-only/index.js': "export default await 'ok';",
  'node_modules/dynamic/index.js': "module.exports = Object.fromEntries([['hidden', 'ok']]);",
  'node_modules/babelled/index.js': "exports.__esModule = true; exports.default = 'ok';",
  'node_modules/configure/index.js': "globalThis.configured = 'ok';",
  'node_modules/dual/package.json': '{ "exports": { "import": "./esm.mjs", "require": "./cjs.js" } }',
  'node_modules/dual/esm.mjs': 'export const state = {};',
  'node_modules/dual/cjs.js': 'exports.state = {};',
};

const ANYWHERE = {
  'lazy.ts': "export default async () => (await import('../lib/helper')).default();",
  'mixed.mts': "import helper from '../lib/helper'; export default () => helper();",
  'awaits.ts': "import { value } from '../lib/waits'; export default () => value;",
  'esmOnly.ts': "import value from 'esm-only'; export default () => value;",
  'ordered.ts': "import 'configure'; import { seen } from '../lib/env'; export default () => seen;",
  'computed.ts': "export default async ({ name = '../lib/plain.mjs' }) => (await import(name)).default;",
  'ownRequire.ts':
    "import module from 'node:module'; const require = module.createRequire(import.meta.url); export default () => require('../lib/legacy.cjs').hidden;",
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the task's source
  'optional.mjs': "export default ({ name }) => import(`../locales/${name}.js`).catch(() => 'ok');",
};

const AS_TSC_WOULD = {
  'named.ts': "import { hidden } from 'dynamic'; export default () => hidden;",
  'legacy.ts': "import { hidden } from '../lib/legacy.cjs'; export default () => hidden;",
  'default.ts': "import value from 'babelled'; export default () => value;",
  'oneCopy.ts': "import { state } from 'dual'; export default () => state === require('dual').state && 'ok';",
};

for (const type of ['module', 'commonjs']) {
  test(`TypeScript imports what it is written to import, in a project whose type is ${type}`, async (t) => {
    const app = project(t);
    const tasks = { ...ANYWHERE, ...(type === 'commonjs' && AS_TSC_WOULD) };
    app.write('package.json', JSON.stringify({ type }));
    for (const [file, source] of Object.entries(FILES)) app.write(file, source);
    for (const [file, source] of Object.entries(tasks)) app.write(`runners/${file}`, source);
    app.write(
      'runners/meta.ts',
      "const { dirname, resolve } = import.meta; export default () => [dirname, resolve('../lib/plain.mjs')];",
    );
    await app.worker({ maxAttempts: 1 });
    assert.deepEqual(
      app.logs.filter(({ level }) => level >= 50).map(({ msg }) => msg),
      [],
    );
    for (const file of Object.keys(tasks)) {
      const { result, error } = await app.run(file.replace(/\.\w+$/, ''));
      assert.equal(result ?? String(error), 'ok', file);
    }
    assert.deepEqual((await app.run('meta')).result, [
      app.path('runners'),
      pathToFileURL(app.path('lib/plain.mjs')).href,
    ]);
  });
}
