import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { up as ancestorsOf } from 'empathic/walk';
import { createFilesMatcher, createPathsMatcher, parseTsconfig, type TsConfigJson } from 'get-tsconfig';
import { messageOf, UsageError } from '../job/errors/classes.ts';
import { isInstalled } from '../loader/paths.ts';
import { orElse } from '../util/or-else.ts';
import { isFile, manifestsAbove, memoized, readText } from './files.ts';

type Options = NonNullable<TsConfigJson['compilerOptions']>;

/** TypeScript 5.5 dropped these. Without them an import that has a side effect could be left out. */
const UNSUPPORTED = { importsNotUsedAsValues: ['preserve', 'error'], preserveValueImports: [true] };

/** One tsconfig, with what it extends. */
export class Tsconfig {
  /** Absent where the project has none. */
  readonly file: string | undefined;
  /** The files that it was read from. */
  readonly sources: string[] = [];
  readonly json: TsConfigJson;
  readonly options: Options;
  readonly includes: (file: string) => boolean;
  /** The paths that `paths` or `baseUrl` make of a specifier. */
  readonly aliasesOf: (specifier: string) => string[];
  readonly baseUrl: string | undefined;

  constructor(file?: string) {
    this.file = file;
    this.json = file ? this.#parse(file) : {};
    this.options = {
      ...(file && defaultsBefore6(dirname(file), this.json.compilerOptions)),
      ...this.json.compilerOptions,
    };
    const parsed = file && { path: file, config: this.json };
    const match = parsed ? createFilesMatcher(parsed) : undefined;
    this.includes = (path) => match?.(path) !== undefined;
    this.aliasesOf = (parsed && createPathsMatcher(parsed)) || (() => []);
    this.baseUrl = file && this.options.baseUrl && resolve(dirname(file), this.options.baseUrl);
  }

  /** Whether tsc compiles `import()` and default imports as Node runs them, and not as a bundler would. */
  get followsNode(): boolean {
    return /^node/i.test(this.options.module ?? '');
  }

  /** Whether tsc itself would write CommonJS for a file that is such by its package. */
  get emitsCommonJs(): boolean {
    return this.followsNode || /^commonjs$/i.test(this.options.module ?? '');
  }

  /** Whether the project's own tsc would give `import * as name` the module's exports as they are, even a function. */
  get lacksInterop(): boolean {
    const { module = 'commonjs', esModuleInterop } = this.options;
    return this.file !== undefined && /^commonjs$/i.test(module) && !esModuleInterop;
  }

  /** Whether the project promises that no file's output depends on the types in another. */
  get isIsolated(): boolean {
    return Boolean(this.options.isolatedModules || this.options.verbatimModuleSyntax);
  }

  #parse(file: string): TsConfigJson {
    const reads = new Map<string, string>();
    try {
      const json = parseTsconfig(file, reads);
      this.sources.push(...[...reads.keys()].flatMap((key) => /^readFileSync:(.*):utf8$/.exec(key)?.[1] ?? []));
      for (const [name, values] of Object.entries<unknown[]>(UNSUPPORTED)) {
        if (values.includes(json.compilerOptions?.[name as keyof Options]))
          throw new Error(`"${name}" is not supported. Use "verbatimModuleSyntax" in its place`);
      }
      return json;
    } catch (error) {
      const missing = /^File '(.*)' not found/.exec(messageOf(error))?.[1];
      const advice = 'If a deploy prunes that package, move it from devDependencies to dependencies';
      const why = missing ? `"extends" names ${missing}, which is not there. ${advice}` : messageOf(error);
      throw new UsageError(`${file}: ${why}`);
    }
  }
}

/** Finds the tsconfig of each file, and reads each once. */
export class Tsconfigs {
  readonly #read = memoized((file) => new Tsconfig(file));
  readonly #none = new Tsconfig();
  readonly #nearest = memoized((folder) =>
    ancestorsOf(folder)
      .map((parent) => join(parent, 'tsconfig.json'))
      .find(isFile),
  );

  /**
   * The nearest, or the one among its `references` that includes the file, as in Vite's templates. Where there is none,
   * or an installed package's own cannot be read, it is that of the file's `importer`.
   */
  of(file: string, importer: Tsconfig = this.#none): Tsconfig {
    const path = this.#nearest(dirname(file));
    if (!path) return importer;
    const nearest = isInstalled(path) ? orElse(() => this.#read(path), importer) : this.#read(path);
    if (!nearest.json.references || nearest.includes(file)) return nearest;
    const referenced = nearest.json.references
      .map((reference) => resolve(dirname(path), reference.path))
      .flatMap((target) => [target, join(target, 'tsconfig.json')].find(isFile) ?? []);
    return referenced.map(this.#read).find(({ includes }) => includes(file)) ?? nearest;
  }

  /** Plain JavaScript needs only the aliases, and runs as well without them. */
  ofJavaScript(file: string): Tsconfig {
    return orElse(() => this.of(file), this.#none);
  }

  /** The folders that tsc writes to, by the tsconfig at `file` or a variant beside it such as tsconfig.build.json. */
  readonly outDirsBeside = memoized((file) =>
    readdirSync(dirname(file))
      .filter((name) => /^tsconfig\b.*\.json$/.test(name))
      .flatMap((name) => orElse(() => this.#read(join(dirname(file), name)).options.outDir, undefined) ?? [])
      .map((outDir) => resolve(dirname(file), outDir)),
  );
}

/** TypeScript 6 changed these defaults. Before it, a `module` that follows Node implied a recent target. */
function defaultsBefore6(folder: string, { module }: Options = {}): Options {
  if ((typeScriptVersion(folder) ?? 6) >= 6) return {};
  return { strict: false, target: /^node/i.test(module ?? '') ? 'es2022' : 'es5' };
}

/** The major version. The declared one comes first, since a deploy may prune the installed one. */
function typeScriptVersion(folder: string): number | undefined {
  for (const { dependencies, devDependencies } of manifestsAbove(folder)) {
    const declared = { ...dependencies, ...devDependencies }.typescript;
    if (declared === undefined) continue;
    // A name such as pnpm's `catalog:` does not tell.
    const installed = () =>
      JSON.parse(readText(createRequire(join(folder, 'package.json')).resolve('typescript/package.json'))).version;
    const major = /\d+/.exec(/^catalog:|^\D*$/.test(declared) ? orElse(installed, '') : declared)?.[0];
    if (major) return Number(major);
  }
  return undefined;
}
