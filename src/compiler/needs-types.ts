import { isInstalled, needsCompiling } from '../loader/paths.ts';
import type { SourceModule } from './graph.ts';

const NAMED_IMPORTS = /\bimport\s+(?:\w+\s*,\s*)?(\{[^{}]*\}|\*\s*as\s+\w+)\s*from\s*["']([^"']+)/g;

/**
 * Whether tsc may write other code for this file when it can see the types that the file imports. Most files do not
 * depend on those, and compile alone in a fraction of the time.
 */
export function needsTypes(module: SourceModule): boolean {
  const { file, source, transpiled, tsconfig } = module;
  if (!transpiled || !needsCompiling(file) || isInstalled(file)) return false;
  // Metadata for an imported type says `Object`, but must say `String` or `Number` for an enum or an alias.
  if (/__metadata\("design:\w+", [^;]{0,2000}?\bObject\b/.test(transpiled.code)) return true;
  // An enum's member that is no literal is taken for a number, but may be an imported string.
  if (/\["[^"\n]*"\] = [^-\d"][^\n]{0,200}\] = "/.test(transpiled.code)) return true;
  if (tsconfig.isIsolated) return false;
  // An exported name that may be only a type.
  return /\bexport\s*\{\s*[^\s}]/.test(source) || mayUseDeclaredEnum(module);
}

/** A `const enum` in a declaration file has no object at run time, so its members must be inlined. */
function mayUseDeclaredEnum({ source, resolutions }: SourceModule): boolean {
  return [...source.matchAll(NAMED_IMPORTS)].some(([, names = '', specifier = '']) => {
    if (specifier.startsWith('node:') || needsCompiling(resolutions.get(specifier)?.file ?? '')) return false;
    const enums = names.startsWith('*')
      ? [`${names.split(/\s/).at(-1)}\\.[A-Z]\\w*`]
      : (names.match(/\b[A-Z]\w*/g) ?? []);
    return enums.length > 0 && new RegExp(`\\b(${enums.join('|')})\\.\\w+\\b(?![(<])`).test(source);
  });
}
