// Turns tsc's output into the code that is run. It adds only what a file uses, and keeps every line where it is.
import { pathToFileURL } from 'node:url';
import { HELPERS } from '../loader/commonjs.ts';
import type { SourceModule } from './graph.ts';
import type { ImportStatement, Span } from './outline.ts';
import type { Transpiled } from './transpiler.ts';
import type { Tsconfig } from './tsconfig.ts';

type Edit = Span & { text: string };
type Linked = [prelude: string, body: string];

/** What ESM lacks of CommonJS's variables. */
const COMMONJS_VARIABLES = {
  require: "globalThis.process.getBuiltinModule('node:module').createRequire(import.meta.url)",
  __filename: 'import.meta.filename',
  __dirname: 'import.meta.dirname',
};

/** It still works where the function is sent elsewhere as text, as to a browser. */
const DYNAMIC_IMPORT = '(typeof $pgRun === "object" ? $pgRun.import : (name) => import(name))';

/** `awaited` are the specifiers that a CommonJS module cannot simply require. Absent if that module is not async. */
export function link(module: SourceModule, transpiled: Transpiled, awaited: string[] | undefined): string {
  const [prelude, body] =
    module.format === 'esm' ? linkModule(transpiled) : linkCommonJs(transpiled, module.tsconfig, awaited);
  const map = {
    version: 3,
    sources: [pathToFileURL(module.file).href],
    names: [],
    mappings: `;${transpiled.mappings}`,
  };
  const encoded = Buffer.from(JSON.stringify(map)).toString('base64');
  return `${prelude}\n${body}\n//# source${'MappingURL'}=data:application/json;base64,${encoded}`;
}

function linkModule({ code, outline }: Transpiled): Linked {
  // With `var`, since the code may declare the same name so within a block.
  const prelude = Object.entries(COMMONJS_VARIABLES)
    .filter(([name]) => outline.assumed.includes(name))
    .map(([name, value]) => `var ${name} = ${value};`);
  // There is no `module` in ESM, and a task's file is never the main one.
  const edits = outline.mainChecks.map((check) => ({ ...check, text: String(check.isNegated) }));
  return [prelude.join(' '), edited(code, edits)];
}

function linkCommonJs({ code, outline }: Transpiled, tsconfig: Tsconfig, awaited: string[] | undefined): Linked {
  const shadowsNode = outline.declared.some((name) => name !== 'exports');
  const rewrite = ({ start, end, call, specifier, isPlainNamespace }: ImportStatement): string => {
    const name = JSON.stringify(specifier);
    let value = `${shadowsNode ? '$pgRun.' : ''}require(${name})`;
    if (awaited?.includes(specifier)) value = `(await $pgRun.load(${name})).exports`;
    let before = code.slice(start, call.start);
    // Without `esModuleInterop`, `import * as express` is the function itself. TypeScript 7 no longer writes that.
    if (isPlainNamespace && tsconfig.lacksInterop) before = before.replace('__importStar', '');
    return before + value + code.slice(call.end, end);
  };

  // In ESM and under tsx, imports run before all other statements. tsc's CommonJS leaves them where they are written.
  const movesUp = ({ isLate }: ImportStatement) => isLate && !tsconfig.emitsCommonJs;
  const { importStatements, preambleEnd, importMetas } = outline;
  const dynamicImports = tsconfig.followsNode ? [] : outline.dynamicImports;
  const body = edited(code, [
    { start: preambleEnd, end: preambleEnd, text: importStatements.filter(movesUp).map(rewrite).join('') },
    ...importStatements.map((statement) => ({ ...statement, text: movesUp(statement) ? '' : rewrite(statement) })),
    ...importMetas.map((span) => ({ ...span, text: '$pgRun.meta' })),
    ...dynamicImports.map((span) => ({ ...span, text: DYNAMIC_IMPORT })),
  ]);

  const needsHelpers = awaited || shadowsNode || importMetas.length > 0 || dynamicImports.length > 0;
  const prelude = `"use strict";${needsHelpers ? ` const $pgRun = module.${HELPERS}((name) => import(name));` : ''}`;
  if (awaited) return [`${prelude} $pgRun.evaluate(async () => {`, `${body}\n});`];
  return shadowsNode ? [`${prelude} (() => {`, `${body}\n})();`] : [prelude, body];
}

/** The edits must not overlap. */
function edited(code: string, edits: Edit[]): string {
  let result = '';
  let done = 0;
  for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start)) {
    result += code.slice(done, start) + text;
    done = end;
  }
  return result + code.slice(done);
}
