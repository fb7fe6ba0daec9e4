// Works out which CommonJS modules must run as async functions, so that top-level `await` works in them.
import type { GraphOptions, SourceModule } from './graph.ts';
import { importersIn, spread } from './importers.ts';
import { outline } from './outline.ts';

/**
 * For each CommonJS module that must run as an async function, the specifiers that it must await. That is one with a
 * top-level `await`, or one that imports such a module, or a package that is only for `import`.
 */
export function awaitedImports(modules: SourceModule[], known: GraphOptions['known']): Map<string, string[]> {
  const compiled = modules.filter(({ transpiled, format }) => transpiled && format === 'cjs');
  if (compiled.length === 0) return new Map();
  const seeds = [
    ...modules.filter(waits).map(({ file }) => file),
    ...[...(known ?? [])].filter(([, { isAsync }]) => isAsync).map(([file]) => file),
  ];
  const isAsync = spread(new Map(seeds.map((file) => [file, true])), importersIn(modules, staticImportsOf));
  const mustAwait = ({ importOnly, resolutions }: SourceModule, name: string) =>
    importOnly.includes(name) || isAsync.has(resolutions.get(name)?.file ?? '');
  return new Map(
    compiled
      .filter(({ file }) => isAsync.has(file))
      .map((module) => [module.file, staticImportsOf(module).filter((name) => mustAwait(module, name))]),
  );
}

function waits(module: SourceModule): boolean {
  const { transpiled, format, source, importOnly } = module;
  if (!transpiled) return format === 'esm' && /\bawait\b/.test(source) && outline(source, format).hasTopLevelAwait;
  return transpiled.outline.hasTopLevelAwait || staticImportsOf(module).some((name) => importOnly.includes(name));
}

function staticImportsOf({ transpiled, format, scan }: SourceModule): string[] {
  if (format === 'esm') return scan.staticImports;
  return transpiled?.outline.importStatements.map(({ specifier }) => specifier) ?? [];
}
