// Turns tsc's output into the code that is run. It adds only what a file uses, and keeps every line where it is.
import { pathToFileURL } from 'node:url';
import { HELPERS } from '../loader/commonjs.ts';
import type { SourceModule } from './graph.ts';
import { importKeywords } from './scan.ts';
import type { Transpiled } from './transpiler.ts';

/** An import statement as tsc writes it in CommonJS. The groups are its start and its specifier. */
const IMPORT_STATEMENT = /^((?:(?:const|var) [\w$]+ = |exports\.[\w$]+ = )?(?:__\w+\()?)require\("([^"]+)"\)/gm;

/** What ESM lacks of CommonJS's variables. */
const COMMONJS_VARIABLES = {
  require: "globalThis.process.getBuiltinModule('node:module').createRequire(import.meta.url)",
  __filename: 'import.meta.filename',
  __dirname: 'import.meta.dirname',
};

export function staticImportsOf({ transpiled, format }: SourceModule): string[] {
  if (!transpiled) return [];
  return format === 'esm'
    ? transpiled.imports
    : [...transpiled.code.matchAll(IMPORT_STATEMENT)].map((match) => match[2] as string);
}

/** `awaited` are the specifiers that a CommonJS module cannot simply require. Absent if that module is not async. */
export function link(module: SourceModule, transpiled: Transpiled, awaited: string[] | undefined): string {
  const [prelude, body] =
    module.format === 'esm' ? linkModule(transpiled.code) : linkCommonJs(module, transpiled.code, awaited);
  const map = {
    version: 3,
    sources: [pathToFileURL(module.file).href],
    names: [],
    mappings: `;${transpiled.mappings}`,
  };
  const encoded = Buffer.from(JSON.stringify(map)).toString('base64');
  return `${prelude}\n${body}\n//# source${'MappingURL'}=data:application/json;base64,${encoded}`;
}

function linkModule(code: string): [prelude: string, body: string] {
  const prelude = Object.entries(COMMONJS_VARIABLES)
    .filter(([name]) => code.includes(name) && !declares(code, name))
    .map(([name, value]) => `const ${name} = ${value};`);
  // There is no `module` in ESM, and a task's file is never the main one.
  return [prelude.join(' '), code.replaceAll('require.main === module', 'false'.padEnd(23))];
}

function linkCommonJs(
  { tsconfig, source }: SourceModule,
  code: string,
  awaited: string[] | undefined,
): [string, string] {
  let body = importKeywords(code).reduceRight((text, { type, importStart }) => {
    const replace = (keyword: string, by: string) =>
      text.slice(0, importStart) + by + text.slice(importStart + keyword.length);
    if (type === 'import-meta') return replace('import.meta', '$pgRun.meta');
    // It still works where the function is sent elsewhere as text, as to a browser.
    const load = '(typeof $pgRun === "object" ? $pgRun.import : (name) => import(name))';
    return tsconfig.followsNode ? text : replace('import', load);
  }, code);

  const shadowsNode = ['require', '__filename', '__dirname', 'module'].some((name) => declares(code, name));
  if (awaited || shadowsNode) {
    body = body.replace(IMPORT_STATEMENT, (statement, start: string, specifier: string) => {
      if (awaited?.includes(specifier)) return `${start}(await $pgRun.load("${specifier}")).exports`;
      return shadowsNode ? `${start}$pgRun.require("${specifier}")` : statement;
    });
  }
  const needsHelpers = body !== code || awaited !== undefined;
  if (!tsconfig.followsNode && !tsconfig.options.esModuleInterop) body = withoutInterop(body);
  if (!tsconfig.emitsCommonJs) body = moveUp(body, lateImports(code, source));

  const prelude = `"use strict";${needsHelpers ? ` const $pgRun = module.${HELPERS}((name) => import(name));` : ''}`;
  if (awaited) return [`${prelude} $pgRun.evaluate(async () => {`, `${body}\n});`];
  return shadowsNode ? [`${prelude} (() => {`, `${body}\n})();`] : [prelude, body];
}

/**
 * In ESM and under tsx, imports run before all other statements. tsc's CommonJS leaves them where they are written.
 * Gives the lines of those that follow another statement, and the last line before any such statement.
 */
function lateImports(code: string, source: string): { lines: number[]; top: number } {
  const lines = code.split('\n');
  const written = new Set([...source.matchAll(/\b(?:from|import)\s*["']([^"']+)/g)].map((match) => match[1]));
  const isImport = (line: string) => [...line.matchAll(IMPORT_STATEMENT)].some((match) => written.has(match[2]));
  const isPreamble = (line = '') => isImport(line) || /^exports\.[\w$.= ]+;$/.test(line);
  let top = lines.findIndex((line) => line.startsWith('Object.defineProperty(exports, "__esModule"'));
  if (top < 0) return { lines: [], top };
  while (isPreamble(lines[top + 1])) top++;
  return { lines: lines.flatMap((line, i) => (i > top && isImport(line) ? i : [])), top };
}

function moveUp(code: string, { lines, top }: ReturnType<typeof lateImports>): string {
  if (lines.length === 0) return code;
  const all = code.split('\n');
  for (const line of lines) all[top] += ` ${all.splice(line, 1, '')}`;
  return all.join('\n');
}

/** Without `esModuleInterop`, `import * as express` is the function itself. TypeScript 7 no longer writes that. */
function withoutInterop(code: string): string {
  return code.replace(/^const ([\w$]+) = __importStar\(/gm, (start, name: string) =>
    code.includes(`${name}.default`) ? start : start.replace('__importStar', ' '.repeat(12)),
  );
}

/** At the top level, which in tsc's output is not indented. */
function declares(code: string, name: string): boolean {
  const binding = `(?:[^=\\n]*[\\s{,])?${name}\\b(?!\\s*(?::|as\\s))`;
  return new RegExp(
    `^(?:export )?(?:(?:const|let|var) ${binding}|(?:function|class) ${name}\\b|import [^"'\\n]*\\b${name}\\b)`,
    'm',
  ).test(code);
}
