// Small programs for the differential test. Each is a task `runners/NAME.ts` that gives JSON, and the files it needs.
// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are source texts

/**
 * The usual tsconfigs, each with its package's type. `refused` has the programs that tsc refuses too, or whose output
 * fails, and the setting that our message must name.
 */
export const PROJECTS = {
  'Node, ESM': { type: 'module', options: { module: 'nodenext', target: 'es2023', jsx: 'react-jsx' } },
  'Node, CommonJS': {
    refused: { importAtTheEnd: 'module' },
    type: 'commonjs',
    options: { module: 'nodenext', target: 'es2023', jsx: 'react-jsx' },
  },
  NestJS: {
    refused: { importAtTheEnd: 'module' },
    options: {
      module: 'commonjs',
      target: 'es2021',
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
      esModuleInterop: true,
      strict: false,
      jsx: 'react',
    },
  },
  'NestJS, ESM': {
    refused: { circularEntities: 'emitDecoratorMetadata', typeInBarrel: 'isolatedModules' },
    type: 'module',
    options: {
      module: 'nodenext',
      target: 'es2023',
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
      isolatedModules: true,
    },
  },
  'Next.js': {
    options: {
      module: 'esnext',
      moduleResolution: 'bundler',
      target: 'es2017',
      jsx: 'preserve',
      strict: true,
      esModuleInterop: true,
      isolatedModules: true,
      noEmit: true,
    },
  },
  Vite: {
    type: 'module',
    options: {
      module: 'esnext',
      moduleResolution: 'bundler',
      target: 'es2022',
      jsx: 'react-jsx',
      verbatimModuleSyntax: true,
      allowImportingTsExtensions: true,
      noEmit: true,
    },
  },
};

export const FILES = {
  'lib/shapes.ts': `export interface Dto { a: number }
    export type Id = string;
    export enum Colour { Red = 'red' }
    export enum Size { Small }
    export const enum Level { Low = 3 }
    export class Service { name = 'service'; }
    export const value = 7;`,
  'lib/barrel.ts': "export { Dto, value } from './shapes.js';",
  'lib/star.ts': "export * from 'legacy'; export * from './shapes.js'; export * as all from './shapes.js';",
  'lib/default.ts': "export default function named() { return 'default'; }",
  'lib/counter.ts': 'export let count = 0; export function bump() { count++; }',
  'lib/folder/index.ts': "export const where = 'index';",
  'lib/dotted.name.ts': "export const where = 'dotted';",
  'lib/env.ts': 'export const seen = (globalThis as any).configured ?? null;',
  'lib/ping.ts':
    "import { pong } from './pong.js'; export function ping(n: number): string { return n ? pong(n - 1) : 'ping'; }",
  'lib/pong.ts':
    "import { ping } from './ping.js'; export function pong(n: number): string { return n ? ping(n - 1) : 'pong'; }",
  'lib/module.mts': "import { value } from './inner.mjs'; export const kind = 'mts' + value;",
  'lib/inner.mts': 'export const value: number = 1;',
  'lib/common.cts': "export const kind = 'cts';",
  'lib/assigned.cts': 'export = (n: number) => n * 2;',
  'lib/plain.mjs': "export const kind = 'mjs';",
  'lib/plain.cjs': "exports.kind = 'cjs';",
  'lib/late.ts': 'export let late = 0;\ntry {\n  late = await Promise.resolve(1);\n} finally {}',
  'lib/data.json': '{ "n": 2, "a-b": 3 }',
  'lib/ambient.d.ts': 'export declare const enum Declared { Four = 4 }',
  'lib/thread.ts': `import { parentPort } from 'node:worker_threads'; import { value } from './shapes.js';
    parentPort!.postMessage(value as number);`,
  'lib/fork.ts': "import { value } from './shapes.js'; process.send!(value as number, () => process.disconnect());",
  'lib/decorators.ts': `export const seen: string[] = [];
    const nameOf = (type: any): string => (Array.isArray(type) ? type.map(nameOf).join() : type?.name ?? 'undefined');
    (Reflect as any).metadata = (key: string, type: unknown) => (_: unknown, member?: string) =>
      void seen.push(\`\${member} \${key} \${nameOf(type)}\`);
    export const Mark = (..._: any[]): any => {};`,
  'lib/user.ts': `import { Mark } from './decorators.js'; import { Photo } from './photo.js';
    export class User { @Mark photo!: Photo; }`,
  'lib/photo.ts': `import { Mark } from './decorators.js'; import { User } from './user.js';
    export class Photo { @Mark user!: User; }`,
  'lib/template.tsx':
    "import * as React from 'react'; export const hello = (name: string) => <><b title={name}>hi</b></>;",
  'loc/de.ts': "export const word: string = 'hallo';",
  'packages/shared/package.json': '{ "name": "shared", "type": "module", "exports": "./src/index.ts" }',
  'packages/shared/src/index.ts': "export { shared } from './impl.ts';",
  'packages/shared/src/impl.ts': "export const shared: string = 'workspace';",

  'node_modules/legacy/index.js': "exports.old = 'old';",
  'node_modules/legacy/deep/part.js': "exports.part = 'part';",
  'node_modules/callable/index.js': "module.exports = () => 'called'; module.exports.extra = 1;",
  'node_modules/babelled/index.js':
    "Object.defineProperty(exports, '__esModule', { value: true }); exports.default = 'x';",
  'node_modules/modern/package.json': '{ "type": "module", "exports": "./index.js" }',
  'node_modules/modern/index.js': "export default 'modern'; export const named = 1;",
  'node_modules/dual/package.json': '{ "exports": { "import": "./esm.mjs", "require": "./cjs.js" } }',
  'node_modules/dual/esm.mjs': "export const copy = 'esm';",
  'node_modules/dual/cjs.js': "exports.copy = 'cjs';",
  'node_modules/enums/index.js': '',
  'node_modules/enums/index.d.ts': 'export declare const enum Inlined { Five = 5 }',
  'node_modules/globber/index.js': 'exports.load = (file) => require(file);',
  'node_modules/react/package.json': '{ "exports": { ".": "./index.js", "./jsx-runtime": "./index.js" } }',
  'node_modules/react/index.js': `exports.Fragment = 'fragment';
    exports.jsx = (type, props) => ({ type, props });
    exports.createElement = (type, props, children) => ({ type, props: { ...props, children } });`,
};

const giving = (expression: string, before = '') => `${before}\nexport default async () => ${expression};`;
const CLASS_FIELDS = `class Base { set field(value: number) { log.push('set'); } }
  class Derived extends Base { field = 1; declared?: number; constructor(public given = 2) { super(); } }
  const log: string[] = [];`;
const MESSAGE = (from: string) =>
  `new Promise((done, fail) => ${from}.once('message', done).once('error', fail).once('exit', fail))`;

/** As a code generator has it. */
const CODE_IN_TEXT = `const text = \`
const shapes = require("../lib/shapes.js");
const late = require("../lib/late.js");
const all = __importStar(require("legacy"));
const __dirname = import.meta.dirname, loaded = await import('legacy');
module.exports = require.main === module;
//# sourceMappingURL=text.map
\`;`;

export const CASES = {
  // The language.
  enums: giving('[Colour.Red, Size[0], Level.Low]', "import { Colour, Level, Size } from '../lib/shapes.js';"),
  declaredEnum: giving('Declared.Four', "import { Declared } from '../lib/ambient.js';"),
  packageEnum: giving('Inlined.Five', "import { Inlined } from 'enums';"),
  namespaces: giving(
    '[f.a, N.M.b]',
    'function f() {} namespace f { export const a = 1; } namespace N.M { export const b = 2; }',
  ),
  classFields: giving('[Object.keys(new Derived()), log]', CLASS_FIELDS),
  privateMembers: giving(
    'new A().b',
    'class A { #a = 1; static c: number; static { A.c = 2; } accessor b = this.#a + A.c; }',
  ),
  using: giving(
    '{ { using _ = { [Symbol.dispose]: () => log.push(1) }; log.push(0); } return log; }',
    'const log: number[] = [];',
  ),
  casts: giving('[<number>(1 as unknown), { a: 1 } satisfies object, (<T>(a: T) => a)<string>("s")]'),
  names: giving(
    '[A.name, f.name, named.name]',
    "import named from '../lib/default.js'; class A {} const f = () => {};",
  ),
  functionText: giving(
    'new Function(`return (${sent})()`)()',
    'const sent = () => { const twice = (x: number) => x * 2; class K {} return twice(21) + K.name; };',
  ),
  strictMode: giving('(function (this: unknown) { return this === undefined; })()'),
  shebang: `#!/usr/bin/env node\n${giving('1')}`,
  standardDecorators: giving(
    'new A().m()',
    'const twice = (f: any, context: any): any => () => [f() * 2, context.kind]; class A { @twice m() { return 2; } }',
  ),
  metadata: giving(
    'seen.filter((line) => !/^(user|photo) /.test(line))',
    `import { Mark, seen } from '../lib/decorators.js';
    import { Colour, Service, Size } from '../lib/shapes.js';
    import type { Dto, Id } from '../lib/shapes.js';
    @Mark class A {
      @Mark a!: string; @Mark b!: Colour; @Mark c!: Size; @Mark d!: Id; @Mark e!: Dto; @Mark f!: Date;
      @Mark g!: string | null; @Mark h!: number[]; @Mark i?: boolean;
      constructor(@Mark service: Service, dto: Dto) {}
      @Mark async m(id: Id): Promise<void> {}
    }`,
  ),
  circularEntities: giving(
    '[typeof User, seen.filter((line) => /^(user|photo) /.test(line))]',
    "import { User } from '../lib/user.js'; import { seen } from '../lib/decorators.js';",
  ),
  jsx: giving("hello('Ada')", "import { hello } from '../lib/template.js';"),

  codeInText: giving('text', `${CODE_IN_TEXT}\nimport { value } from '../lib/shapes.js'; void value;`),
  codeInTextBesideAwait: giving('[text, late]', `import { late } from '../lib/late.js';\n${CODE_IN_TEXT}`),
  codeInTextBesideRequire: giving("[text, require('legacy').old, typeof __dirname.length]", CODE_IN_TEXT),
  secondDeclarator: giving('[a, __filename]', "const a = 1, __filename = 'own';"),
  hoistedVariable: giving('__dirname', "{ var __dirname = 'own'; }"),
  formatCheck: giving('[typeof require, typeof __dirname]'),
  mainCheck: giving("[module === require.main, require.main !== module, 'require.main === module']"),

  // Exports.
  typeInBarrel: giving(
    'Object.keys(barrel).filter((key) => key !== "default")',
    "import * as barrel from '../lib/barrel.js';",
  ),
  exportStar: giving('[old, value, all.value]', "import { all, old, value } from '../lib/star.js';"),
  liveBinding: giving('(bump(), count)', "import { bump, count } from '../lib/counter.js';"),
  cycle: giving('ping(3)', "import { ping } from '../lib/ping.js';"),
  importOrder: giving('seen', "(globalThis as any).configured = 'early';\nimport { seen } from '../lib/env.js';"),
  importAtTheEnd: `const early = value;\n${giving('early')}\nimport { value } from '../lib/shapes.js';`,
  unusedImport: giving('1', "import type { Dto } from '../lib/nowhere.js';"),

  // Ways to another file.
  noExtension: giving(
    '[value, where]',
    "import { value } from '../lib/shapes'; import { where } from '../lib/dotted.name';",
  ),
  tsExtension: giving('value', "import { value } from '../lib/shapes.ts';"),
  folderIndex: giving('where', "import { where } from '../lib/folder';"),
  paths: giving('value', "import { value } from '@/lib/shapes.js';"),
  subpathImports: giving('value', "import { value } from '#lib/shapes.js';"),
  workspace: giving('shared', "import { shared } from 'shared';"),
  mts: giving('kind', "import { kind } from '../lib/module.mjs';"),
  cts: giving('kind', "import { kind } from '../lib/common.cjs';"),
  exportAssignment: giving('twice(2)', "import twice from '../lib/assigned.cjs';"),
  importEquals: giving('twice(3)', "import twice = require('../lib/assigned.cjs');"),
  plain: giving(
    '[a, b]',
    "import { kind as a } from '../lib/plain.mjs'; import { kind as b } from '../lib/plain.cjs';",
  ),
  json: giving('[data, n]', "import data from '../lib/data.json'; import { n } from '../lib/data.json';"),
  jsonAttribute: giving('data', "import data from '../lib/data.json' with { type: 'json' };"),
  packageFile: giving('part', "import { part } from 'legacy/deep/part';"),
  packageKinds: giving(
    '[call(), babelled, modern, named, copy]',
    `import call from 'callable'; import babelled from 'babelled'; import modern, { named } from 'modern';
    import { copy } from 'dual';`,
  ),
  builtins: giving('[typeof fs.open, typeof path.join]', "import fs from 'fs'; import * as path from 'node:path';"),
  dynamic: giving("(await import('../lib/shapes.js')).value"),
  dynamicDefault: giving("typeof (await import('../lib/default.js')).default"),
  dynamicPackages: giving(
    "[(await import('modern')).default, (await import('legacy')).old, (await import('callable')).default()]",
  ),
  dynamicMissing: giving("import(missing).catch(() => 'caught')", "const missing = '../lib/nowhere.js';"),
  template: giving('(await import(`../loc/${language}.js`)).word', "const language = 'de';"),
  computed: giving('(await import(name)).word', "const name = '../loc/' + 'de';"),
  computedAlias: giving('(await import(name)).word', "const name = '@/loc/' + 'de';"),
  computedUrl: giving("(await import(new URL('../loc/de.js', import.meta.url).href)).word"),
  query: giving("[(await import(name + '?v=1')).word]", "const name = '../loc/de.js';"),
  sameCopy: giving(
    '(await import(name)).Service === Service',
    "import { Service } from '../lib/shapes.js'; const name = '../lib/shapes.js';",
  ),
  require: giving(
    "[require('../lib/shapes').value, require(`../loc/${'de'}`).word, typeof require.resolve('../lib/shapes')]",
  ),
  createRequire: giving(
    "createRequire(import.meta.url)('../lib/common.cjs').kind",
    "import { createRequire } from 'node:module';",
  ),
  fromPackage: giving("load(__dirname + '/../loc/de').word", "import { load } from 'globber';"),
  topLevelAwait: giving('word', "const { word } = await import('../loc/de.js');"),
  ownRequire: giving(
    'part',
    `import { createRequire } from 'node:module';
    const require = createRequire(new URL('../node_modules/legacy/deep/', import.meta.url));
    const part = require("./part.js");`,
  ),
  ownPlace: giving(
    'basename(dirname(fileURLToPath(import.meta.url)))',
    "import { basename, dirname } from 'node:path'; import { fileURLToPath } from 'node:url';",
  ),
  ownDirname: giving(
    "__dirname.endsWith('runners')",
    "import { fileURLToPath } from 'node:url'; const __dirname = fileURLToPath(new URL('.', import.meta.url)).slice(0, -1);",
  ),
  metaResolve: giving("/legacy.index\\.js$/.test(import.meta.resolve('legacy'))"),
  threadByUrl: giving(
    MESSAGE("new Worker(new URL('../lib/thread.js', import.meta.url))"),
    "import { Worker } from 'node:worker_threads';",
  ),
  threadByPath: giving(
    MESSAGE("new Worker(__dirname + '/../lib/thread.js')"),
    "import { Worker } from 'node:worker_threads';",
  ),
  fork: giving(
    MESSAGE("fork(fileURLToPath(new URL('../lib/fork.js', import.meta.url)))"),
    "import { fork } from 'node:child_process'; import { fileURLToPath } from 'node:url';",
  ),
};
