// Passes a fact about a file on to the modules that import it.
import type { SourceModule } from './graph.ts';

/** By file, the modules that import it through one of their `specifiers`. */
export function importersIn(
  modules: SourceModule[],
  specifiers: (module: SourceModule) => string[],
): Map<string, string[]> {
  const importers = new Map<string, string[]>();
  for (const module of modules) {
    for (const specifier of specifiers(module)) {
      const target = module.resolutions.get(specifier)?.file;
      if (target && !importers.get(target)?.push(module.file)) importers.set(target, [module.file]);
    }
  }
  return importers;
}

/** Gives each file's value to all that import it, however indirectly, and have none of their own. */
export function spread<T>(values: Map<string, T>, importers: Map<string, string[]>): Map<string, T> {
  const all = new Map(values);
  for (const [file, value] of all)
    for (const importer of importers.get(file) ?? []) if (!all.has(importer)) all.set(importer, value);
  return all;
}
