// Finds what a piece of JavaScript imports and exports, without running it.
import { parse as lexCommonJs } from 'cjs-module-lexer';
import { type Import, parse as lexModule } from 'es-module-lexer';
import { orElse } from '../util/or-else.ts';

export interface Scan {
  hasModuleSyntax: boolean;
  /** The specifiers of its `import` statements and calls, where they are literals. */
  imports: string[];
  /** Those of the statements alone. */
  staticImports: string[];
  /** The same as `imports`, for `require`. One in a string is listed too, which costs only a look. */
  requires: string[];
  /** It may reach files that are not listed. */
  hasComputed: boolean;
  hasDynamicImport: boolean;
}

/** Not a method of that name, and not on a line of comment. The word comes first, so that only it starts a look behind. */
const REQUIRE =
  /\brequire(?<!(?:\$|[^.]\.)require)(?<!^[ \t]{0,80}(?:\/\/|\/?\*).{0,200}) ?\(\s*(?:(["'`])([^"'`$\\\n]+)\1\s*\))?/gm;

export function scan(code: string): Scan {
  const [found, , , hasModuleSyntax] = orElse(() => lexModule(code), undefined) ?? [[], [], false, false];
  const imports = found.flatMap((entry) =>
    entry.type === 'import-meta' ? [] : [isGlob(entry) ? undefined : entry.specifier],
  );
  const requires = [...code.matchAll(REQUIRE)].map((match) => match[2]);
  return {
    hasModuleSyntax,
    imports: literals(imports),
    staticImports: literals(
      found.map((entry) => ('specifier' in entry && entry.type !== 'dynamic' ? entry.specifier : undefined)),
    ),
    requires: literals(requires),
    hasComputed: [...imports, ...requires].includes(undefined),
    hasDynamicImport: found.some(({ type }) => type === 'dynamic'),
  };
}

/** The names that CommonJS exports, as Node would detect them, and the specifiers of the modules that add to those. */
export function commonJsExports(code: string): { exports: string[]; reexports: string[] } {
  // The lexer refuses `import.meta`.
  return orElse(() => lexCommonJs(code.replaceAll('import.meta', 'meta')), { exports: [], reexports: [] });
}

function isGlob(entry: Import): boolean {
  return entry.type === 'dynamic' && entry.glob;
}

function literals(specifiers: (string | null | undefined)[]): string[] {
  return [...new Set(specifiers)].filter((specifier) => typeof specifier === 'string');
}
