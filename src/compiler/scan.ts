// Finds what a piece of JavaScript imports and exports, without running it.
import { compileFunction } from 'node:vm';
import { parse as lexCommonJs } from 'cjs-module-lexer';
import { type Import, parse as lexModule } from 'es-module-lexer';
import { orElse } from '../job/or-else.ts';

export interface Scan {
  hasModuleSyntax: boolean;
  /** The specifiers of its `import` statements and calls, where they are literals. */
  imports: string[];
  /** The same for `require`. One in a string is listed too, which costs only a look. */
  requires: string[];
  /** It may reach files that are not listed. */
  hasComputed: boolean;
  hasDynamicImport: boolean;
}

const REQUIRE = /(?<![\w$.])(?<!^[ \t]*(?:\/\/|\/?\*).{0,200})require\(\s*(?:(["'`])([^"'`$\\\n]+)\1\s*\))?/gm;

export function scan(code: string): Scan {
  const [found, , , hasModuleSyntax] = orElse(() => lexModule(code), undefined) ?? [[], [], false, false];
  const imports = found.flatMap((entry) =>
    entry.type === 'import-meta' ? [] : [isGlob(entry) ? undefined : entry.specifier],
  );
  const requires = [...code.matchAll(REQUIRE)].map((match) => match[2]);
  return {
    hasModuleSyntax,
    imports: literals(imports),
    requires: literals(requires),
    hasComputed: [...imports, ...requires].includes(undefined),
    hasDynamicImport: found.some(({ type }) => type === 'dynamic'),
  };
}

/** Where it has `import(` and `import.meta`. */
export function importKeywords(code: string): readonly Import[] {
  return /\bimport\s*[(.]/.test(code) ? lexModule(code)[0] : [];
}

/** The names that CommonJS exports, as Node would detect them, and the specifiers of the modules that add to those. */
export function commonJsExports(code: string): { exports: string[]; reexports: string[] } {
  // The lexer refuses `import.meta`.
  return orElse(() => lexCommonJs(code.replaceAll('import.meta', 'meta')), { exports: [], reexports: [] });
}

/** For code that is otherwise valid CommonJS. */
export function hasTopLevelAwait(code: string): boolean {
  if (!/\bawait\b/.test(code)) return false;
  // Outside an async function, `await (x)` would parse as a call.
  const body = code.replaceAll('import.meta', 'meta').replace(/\bawait (?=[([`])/g, 'await !');
  const parses = (text: string) => orElse(() => compileFunction(text), undefined) !== undefined;
  return !parses(body) && parses(`async () => {${body}\n}`);
}

function isGlob(entry: Import): boolean {
  return entry.type === 'dynamic' && entry.glob;
}

function literals(specifiers: (string | undefined)[]): string[] {
  return [...new Set(specifiers)].filter((specifier) => specifier !== undefined);
}
