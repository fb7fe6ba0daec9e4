import { isBuiltin } from 'node:module';
import { dirname, extname, resolve } from 'node:path';
import { messageOf, UsageError } from '../job/errors/classes.ts';
import type { BuiltModule, Format, ImportKind } from '../loader/build.ts';
import { HAS_SYNC_HOOKS } from '../loader/node-features.ts';
import { isInstalled, needsCompiling } from '../loader/paths.ts';
import { isWithin } from '../util/paths.ts';
import { memoized, nearestManifest, readText } from './files.ts';
import { fingerprintOf } from './fingerprint.ts';
import type { Resolution, Resolver } from './resolver.ts';
import { type Scan, scan } from './scan.ts';
import type { Input, Transpiled, Transpiler } from './transpiler.ts';
import type { Tsconfig, Tsconfigs } from './tsconfig.ts';

/** One of the project's own files. */
export interface SourceModule extends Input {
  scan: Scan;
  /** Absent for plain JavaScript. */
  transpiled?: Transpiled;
  /** By specifier. Those that lead nowhere are left for Node to report, if they are ever reached. */
  resolutions: Map<string, Resolution>;
  /** The specifiers of packages that it requires, but that only `import` can find. */
  importOnly: string[];
}

export interface GraphOptions {
  /** No code may come from these folders, which are real paths. */
  forbidden?: string[];
  /** Modules that have been compiled already, at which the search stops. */
  known?: ReadonlyMap<string, BuiltModule>;
  /** Whether the hooks see what an ES module imports once `require` has loaded it. By default, wherever Node allows. */
  hooksSeeRequiredEsm?: boolean;
  /** Has tsc look for syntax errors in plain JavaScript too. */
  checkJavaScript?: boolean;
}

export interface Tools {
  tsconfigs: Tsconfigs;
  resolver: Resolver;
  transpiler: Transpiler;
}

const JAVASCRIPT = /\.[cm]?js$/i;

/** Some entry files and the project's own files that they import, each compiled alone. */
export class Graph {
  readonly modules = new Map<string, SourceModule>();
  /** By file, why it cannot be loaded. */
  readonly problems = new Map<string, string>();
  readonly sources: Record<string, string> = {};
  readonly #tools: Tools;
  readonly #options: GraphOptions;
  readonly #packageType = memoized((folder) => nearestManifest(folder).type);
  readonly #queue: { file: string; kind: ImportKind; importer?: Tsconfig }[];

  constructor(entries: string[], kind: ImportKind, tools: Tools, options: GraphOptions) {
    this.#tools = tools;
    this.#options = options;
    this.#queue = entries.map((file) => ({ file, kind }));
    for (const { file, kind, importer } of this.#queue) {
      try {
        this.#visit(file, kind, importer);
      } catch (error) {
        this.problems.set(file, messageOf(error));
      }
    }
  }

  #visit(file: string, kind: ImportKind, importer: Tsconfig | undefined): void {
    if (this.problems.has(file) || this.#options.known?.has(file)) return;
    if (this.#options.forbidden?.some((folder) => isWithin(folder, file))) {
      throw new UsageError(
        `It imports ${file}, which may only run in a sandbox: it is under untrusted/, or where such a task can write`,
      );
    }
    this.sources[file] ??= fingerprintOf(file);
    if (!needsCompiling(file) && !JAVASCRIPT.test(file)) return;
    const seen = this.modules.get(file);
    const module = seen ?? this.#read(file, importer);
    if (!seen) this.#add(module);
    // An ES module that needs the hooks, and is required where they would not see its imports, becomes CommonJS.
    const isUnseen = kind === 'require' && !(this.#options.hooksSeeRequiredEsm ?? HAS_SYNC_HOOKS);
    if (isUnseen && module.format === 'esm' && needsHooks(module))
      this.#add(this.#transpile({ ...module, format: 'cjs' }));
  }

  #read(file: string, importer: Tsconfig | undefined): SourceModule {
    const { tsconfigs, transpiler } = this.#tools;
    const source = readText(file);
    const prefix = extname(file)[1]?.toLowerCase();
    const type = prefix === 'm' ? 'module' : prefix === 'c' ? 'commonjs' : this.#packageType(dirname(file));
    const naturalFormat: Format = type === 'module' ? 'esm' : 'cjs';
    const tsconfig = needsCompiling(file) ? tsconfigs.of(file, importer) : tsconfigs.ofJavaScript(file);
    for (const path of tsconfig.sources) this.sources[path] ??= fingerprintOf(path);
    const input = { file, source, format: naturalFormat, naturalFormat, tsconfig };

    if (needsCompiling(file)) {
      const module = this.#transpile(input);
      const isWrittenAsCommonJs = module.format === 'esm' && module.transpiled?.outline.assignsExports;
      return isWrittenAsCommonJs ? this.#transpile({ ...input, format: 'cjs' }) : module;
    }
    const error = this.#options.checkJavaScript && transpiler.transpile(input).error;
    if (error) throw new SyntaxError(`${file}:${error}`);
    const found = scan(source);
    // Node tells ESM by its syntax only in a package that has no type.
    if (found.hasModuleSyntax && type === 'commonjs' && prefix !== 'c') return this.#transpile(input);
    const format = found.hasModuleSyntax && prefix !== 'c' ? 'esm' : naturalFormat;
    return { ...input, format, scan: found, resolutions: new Map(), importOnly: [] };
  }

  #transpile(input: Input): SourceModule {
    const transpiled = this.#tools.transpiler.transpile(input);
    if (transpiled.error) throw new SyntaxError(`${input.file}:${transpiled.error}`);
    return { ...input, transpiled, scan: transpiled, resolutions: new Map(), importOnly: [] };
  }

  /** Resolves its imports, and queues those that are the project's own. */
  #add(module: SourceModule): void {
    const { file, scan, tsconfig, resolutions } = module;
    this.modules.set(file, module);
    for (const [kind, specifiers] of [['import', scan.imports] as const, ['require', scan.requires] as const]) {
      for (const specifier of specifiers.filter((name) => !isBuiltin(name) && !name.includes('?'))) {
        const find = (how: ImportKind) => this.#tools.resolver.resolve(specifier, file, how, tsconfig);
        const found = find(kind);
        if (!found && kind === 'require' && find('import')) module.importOnly.push(specifier);
        if (!found) continue;
        resolutions.set(specifier, found);
        if (isOwn(specifier, found)) this.#queue.push({ file: found.file, kind, importer: tsconfig });
      }
    }
  }
}

/** A linked package, such as one in a workspace, is left to Node like an installed one, unless it is TypeScript. */
function isOwn(specifier: string, { file, by }: Resolution): boolean {
  return needsCompiling(file) || (!isInstalled(file) && (by !== 'package' || specifier.startsWith('#')));
}

/** Whether Node could not load it, or might not find what it imports, by itself. */
export function needsHooks({ file: importer, format, transpiled, scan, resolutions }: SourceModule): boolean {
  if (transpiled || scan.hasComputed) return true;
  return [...resolutions].some(([specifier, { file, by }]) => {
    if (by === 'alias' || needsCompiling(file)) return true;
    // Node's `import` guesses no extension, and wants an attribute for JSON.
    const isExact = file === resolve(dirname(importer), specifier) && !file.endsWith('.json');
    return format === 'esm' && by === 'path' && !isExact;
  });
}
