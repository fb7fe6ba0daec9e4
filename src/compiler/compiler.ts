import { realpathSync } from 'node:fs';
import type { Build, BuiltModule, ImportKind } from '../loader/build.ts';
import { needsCompiling } from '../loader/paths.ts';
import { orElse } from '../util/or-else.ts';
import { awaitedImports } from './awaited.ts';
import { memoized, readText } from './files.ts';
import { Graph, type GraphOptions, needsHooks, type SourceModule, type Tools } from './graph.ts';
import { importersIn, spread } from './importers.ts';
import { link } from './link.ts';
import { needsTypes } from './needs-types.ts';
import { Resolver } from './resolver.ts';
import { commonJsExports } from './scan.ts';
import { Transpiler } from './transpiler.ts';
import { Tsconfigs } from './tsconfig.ts';

export interface CompiledEntry {
  /** Its real path. */
  file: string;
  /** False if it and all that it imports is plain JavaScript that Node can load by itself. */
  needsHooks: boolean;
  /** The place and cause of an error in it, or in anything that it imports. */
  problem?: string;
}

/**
 * Compiles the project's own TypeScript with tsc, ahead of the children, so that none of them has to. It runs no user
 * code, but it blocks its thread, so a worker runs it in a child. It sees the disk as it was when it first looked.
 */
export class Compiler {
  readonly #tools: Tools;

  constructor() {
    const tsconfigs = new Tsconfigs();
    this.#tools = { tsconfigs, resolver: new Resolver(tsconfigs), transpiler: new Transpiler() };
  }

  compile(
    paths: string[],
    options: GraphOptions & { kind?: ImportKind } = {},
  ): { build: Build; entries: CompiledEntry[] } {
    const files = paths.map((path) => orElse(() => realpathSync(path), path));
    const graph = new Graph(files, options.kind ?? 'import', this.#tools, options);
    const modules = [...graph.modules.values()];

    const typed = this.#tools.transpiler.transpileWithTypes(modules.filter(needsTypes));
    for (const module of modules) module.transpiled = typed.outputs.get(module.file) ?? module.transpiled;

    const importers = importersIn(modules, ({ resolutions }) => [...resolutions.keys()]);
    const problems = spread(graph.problems, importers);
    const hooked = spread(new Map(modules.filter(needsHooks).map(({ file }) => [file, true])), importers);
    const build = {
      modules: this.#link(graph.modules, options.known),
      sources: { ...typed.sources, ...graph.sources },
      usesImport: modules.some(usesImport),
      forbidden: options.forbidden ?? [],
    };
    for (const file of graph.problems.keys()) delete build.modules[file];
    return {
      build,
      entries: files.map((file) => ({ file, needsHooks: hooked.has(file), problem: problems.get(file) })),
    };
  }

  /** For a specifier that is known only at run time. */
  resolve(specifier: string, importer: string, kind: ImportKind): string | undefined {
    const { resolver, tsconfigs } = this.#tools;
    return resolver.resolve(specifier, importer, kind, tsconfigs.ofJavaScript(importer))?.file;
  }

  /** Ends tsc's process. */
  close(): void {
    this.#tools.transpiler.close();
  }

  #link(modules: Map<string, SourceModule>, known: GraphOptions['known']): Build['modules'] {
    const awaited = awaitedImports([...modules.values()], known);
    const exportsOf = this.#exportFinder(modules, known);
    const built = [...modules.values()].map((module): [string, BuiltModule] => {
      const { file, format, transpiled, resolutions, tsconfig } = module;
      const routes = (isPackage: boolean) =>
        Object.fromEntries(
          [...resolutions]
            .filter(([, { by }]) => (by === 'package') === isPackage)
            .map(([name, found]) => [name, found.file]),
        );
      const plain = { format, imports: routes(false), packages: routes(true) };
      if (!transpiled) return [file, plain];
      const code = link(module, transpiled, awaited.get(file));
      if (format === 'esm') return [file, { ...plain, code }];
      const nodeInterop = tsconfig.followsNode && module.naturalFormat === 'cjs';
      return [file, { ...plain, code, exports: exportsOf(file), nodeInterop, isAsync: awaited.has(file) }];
    });
    return Object.fromEntries(built);
  }

  /** Follows `export *`, into packages too. */
  #exportFinder(modules: Map<string, SourceModule>, known: GraphOptions['known']): (file: string) => string[] {
    const own = memoized((file) => {
      const { exports, reexports } = modules.get(file)?.transpiled ?? {
        ...commonJsExports(needsCompiling(file) ? '' : orElse(() => readText(file), '')),
        ...(known?.get(file)?.exports && { exports: known.get(file)?.exports as string[] }),
      };
      const find = (name: string) =>
        modules.get(file)?.resolutions.get(name)?.file ?? this.resolve(name, file, 'require');
      return { exports, targets: reexports.flatMap((name) => find(name) ?? []) };
    });
    return (entry) => {
      const files = new Set([entry]);
      for (const file of files) for (const target of own(file).targets) files.add(target);
      return [
        ...new Set(
          [...files].flatMap((file) => own(file).exports.filter((name) => file === entry || name !== 'default')),
        ),
      ];
    };
  }
}

/** In compiled CommonJS, `import()` goes through `require` unless the tsconfig follows Node. */
function usesImport({ format, scan, transpiled, tsconfig }: SourceModule): boolean {
  return format === 'esm' || (scan.hasDynamicImport && (!transpiled || tsconfig.followsNode || scan.hasComputed));
}
