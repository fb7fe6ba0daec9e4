import { createRequire, isBuiltin } from 'node:module';
import { isAbsolute } from 'node:path';
import type { Compiler } from '../compiler/compiler.ts';
import { orElse } from '../util/or-else.ts';
import { type Build, type BuiltModule, type ImportKind, listBuilds, readBuild, writeBuild } from './build.ts';
import { isInstalled, isRelative, needsCompiling } from './paths.ts';

/** In milliseconds: how long tsc's process is kept for more files, since a glob of entities asks for them one by one. */
const COMPILER_LINGER = 500;

/** Where an import leads: to `file`, or else wherever Node says, or else to what `fallback` gives. */
export type Route = { file: string } | { fallback(): string | undefined };

const LEAVE_TO_NODE: Route = { fallback: () => undefined };

/** It is loaded only when a file is missing from the builds, which most children never meet. */
export function loadCompiler(): typeof import('../compiler/index.ts') {
  return createRequire(import.meta.url)('../compiler/bundle.cjs');
}

/**
 * The compiled modules that this thread knows. A file that no build has, such as one behind a computed name, is compiled
 * when it is asked for, and left in the builds' folder for the other children and for `--watch`.
 */
export class Registry {
  /** Called for each build that is added. */
  onBuild: (build: Build) => void = () => {};
  /** The compiler's own imports must go straight to Node. */
  isCompiling = false;
  /** As in `GraphOptions`. */
  hooksSeeRequiredEsm: boolean | undefined;
  readonly folders = new Set<string>();
  /** The fingerprint of each file that the modules were made from, by path. */
  readonly sources: Build['sources'] = {};
  readonly #modules = new Map<string, BuiltModule>();
  readonly #forbidden = new Set<string>();
  readonly #read = new Set<string>();
  #compiler: Compiler | undefined;
  #linger: NodeJS.Timeout | undefined;

  addFolder(folder: string): void {
    this.folders.add(folder);
    for (const name of orElse(() => listBuilds(folder), [])) {
      if (this.#read.has(`${folder}/${name}`)) continue;
      this.#read.add(`${folder}/${name}`);
      this.add(readBuild(folder, name));
    }
  }

  /** The first version of a file stands, since it may be running already. */
  add(build: Build): void {
    for (const [file, module] of Object.entries(build.modules))
      if (!this.#modules.has(file)) this.#modules.set(file, module);
    Object.assign(this.sources, build.sources);
    for (const folder of build.forbidden) this.#forbidden.add(folder);
    this.onBuild(build);
  }

  get(file: string): BuiltModule | undefined {
    return this.#modules.get(file);
  }

  /** Like `get`, but it compiles a file that needs it. */
  load(file: string, kind: ImportKind): BuiltModule | undefined {
    return this.get(file) ?? (needsCompiling(file) ? this.compile(file, kind) : undefined);
  }

  compile(file: string, kind: ImportKind): BuiltModule | undefined {
    for (const folder of this.folders) this.addFolder(folder);
    if (this.#modules.has(file)) return this.get(file);
    const { build, entries } = this.#withCompiler((compiler) =>
      compiler.compile([file], {
        kind,
        known: this.#modules,
        forbidden: [...this.#forbidden],
        hooksSeeRequiredEsm: this.hooksSeeRequiredEsm,
      }),
    );
    const problem = entries[0]?.problem;
    if (problem) throw new SyntaxError(problem);
    this.add(build);
    // A sandbox cannot write there.
    const name = `${Date.now()}-${process.pid}-${Math.random().toString(36).slice(2)}`;
    for (const folder of this.folders) orElse(() => writeBuild(folder, name, build), undefined);
    return this.get(file);
  }

  /** `importer` is absent for the entry point of a thread or a forked process. */
  route(specifier: string, importer: string | undefined, kind: ImportKind): Route {
    if (this.isCompiling || isBuiltin(specifier)) return LEAVE_TO_NODE;
    // Its source may have been deleted since it was compiled.
    if (this.get(specifier)?.code) return { file: specifier };
    const from = importer === undefined ? undefined : this.get(importer);
    if (from && Object.hasOwn(from.imports, specifier)) return { file: from.imports[specifier] as string };
    if (from && Object.hasOwn(from.packages, specifier)) return { fallback: () => from.packages[specifier] };

    // The name was computed, or is a package's own affair.
    const fallback = () => this.#withCompiler((compiler) => compiler.resolve(specifier, importer ?? specifier, kind));
    const file = from && isRelative(specifier) ? fallback() : undefined;
    if (from && file) from.imports[specifier] = file;
    if (file) return { file };
    return from || isAbsolute(specifier) || !isInstalled(importer ?? '') ? { fallback } : LEAVE_TO_NODE;
  }

  #withCompiler<T>(work: (compiler: Compiler) => T): T {
    this.isCompiling = true;
    try {
      this.#compiler ??= new (loadCompiler().Compiler)();
      return work(this.#compiler);
    } finally {
      this.isCompiling = false;
      clearTimeout(this.#linger);
      this.#linger = setTimeout(() => {
        this.#compiler?.close();
        this.#compiler = undefined;
      }, COMPILER_LINGER).unref();
    }
  }
}
