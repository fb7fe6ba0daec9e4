import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import type { Format } from '../loader/build.ts';
import { isInstalled } from '../loader/paths.ts';
import { realPath } from '../util/paths.ts';
import { Cache } from './cache.ts';
import { memoized } from './files.ts';
import { fingerprintOf } from './fingerprint.ts';
import { type Lookup, stillHolds } from './lookups.ts';
import { type Outline, outline } from './outline.ts';
import { commonJsExports, type Scan, scan } from './scan.ts';
import { type EmitOptions, type Emitted, emitOptions, TSC_VERSION, Tsc } from './tsc.ts';
import type { Tsconfig } from './tsconfig.ts';

/** One file as JavaScript, with what the compiler must know of that. */
export interface Transpiled extends Emitted, Scan {
  outline: Outline;
  /** The rest are for CommonJS only. */
  exports: string[];
  reexports: string[];
}

/** A source file, and how it is to be compiled. */
export interface Input {
  file: string;
  source: string;
  format: Format;
  /** The format that its name and its package give it. */
  naturalFormat: Format;
  tsconfig: Tsconfig;
}

/** Some files as tsc compiled them together, and all that this depended on. */
interface TypedResult {
  outputs: [file: string, Transpiled][];
  read: [file: string, fingerprint: string][];
  lookups: Lookup[];
}

/** Runs tsc, through the cache. */
export class Transpiler {
  readonly #tsc = new Tsc();
  /** Our own code is part of the version, since it chooses tsc's options and scans its output. */
  readonly #cache = new Cache(`${TSC_VERSION} ${readFileSync(new URL(import.meta.url), 'utf8')}`);
  readonly #fingerprintOf = memoized(fingerprintOf);

  transpile({ file, source, format, tsconfig }: Input): Transpiled {
    // With no package.json in sight, `nodenext` gives CommonJS that keeps `import()`, unless the extension says ESM.
    const module = format === 'esm' ? 'preserve' : 'nodenext';
    const lowerCased = basename(file).replace(/\.\w+$/, (extension) => extension.toLowerCase());
    const name = format === 'esm' ? lowerCased : lowerCased.replace(/\.m([tj]s)$/, '.$1');
    const options = emitOptions(tsconfig, module, source);
    // Such code in a CommonJS file is an error for tsc, and runs under tsx.
    if (format === 'cjs') options.verbatimModuleSyntax = false;
    const key = [name, options, source];
    return (
      this.#cache.get(key) ?? this.#cache.set(key, analyse(this.#tsc.transpile(name, source, options), format, source))
    );
  }

  /**
   * Compiles again, with the types of what they import. The result holds for as long as nothing that tsc has looked
   * at changes. Gives the files that it has read too, but for installed ones.
   */
  transpileWithTypes(inputs: Input[]): { outputs: Map<string, Transpiled>; sources: Record<string, string> } {
    const groups = new Map<string, { options: EmitOptions; members: Input[] }>();
    for (const input of inputs) {
      const { format, naturalFormat, tsconfig, source } = input;
      const module = format === 'esm' ? 'preserve' : naturalFormat === 'cjs' ? 'nodenext' : 'commonjs';
      const options = {
        ...emitOptions(tsconfig, module, source),
        ...(format === 'cjs' && { verbatimModuleSyntax: false }),
      };
      const name = JSON.stringify([tsconfig.file, options]);
      groups.set(name, groups.get(name) ?? { options, members: [] });
      groups.get(name)?.members.push(input);
    }
    const results = [...groups.values()].map(({ options, members }) => this.#withTypes(members, options));
    return {
      outputs: new Map(results.flatMap(({ outputs }) => outputs)),
      sources: Object.fromEntries(results.flatMap(({ read }) => read).filter(([file]) => !isInstalled(file))),
    };
  }

  close(): void {
    this.#tsc.close();
  }

  #withTypes(members: Input[], options: EmitOptions): TypedResult {
    const { tsconfig, format } = members[0] as Input;
    const sources = new Map(members.map(({ file, source }) => [file, source]));
    const files = [...sources.keys()].sort();
    const key = [files, options, tsconfig.json];
    const cached = this.#cache.get<TypedResult>(key);
    const isUnchanged = cached?.read.every(([file, fingerprint]) => this.#fingerprintOf(file) === fingerprint);
    if (isUnchanged && cached?.lookups.every(stillHolds)) return cached;

    const began = Date.now();
    const { outputs, inputs, lookups } = this.#tsc.emitWithTypes(files, tsconfig, options);
    // tsc always writes ESM for an `.mts` file, so CommonJS takes a second pass, whose map would not lead to the source.
    const inFormat = (file: string, output: Emitted) =>
      format === 'cjs' && /\.mts$/i.test(file)
        ? this.#tsc.transpile('typed.js', output.code, { ...options, sourceMap: false })
        : output;
    const result: TypedResult = {
      outputs: outputs
        .filter(([, { code }]) => code)
        .map(([file, output]) => [file, analyse(inFormat(file, output), format, sources.get(file) as string)]),
      // A file that changed while tsc was at work may have been read before that.
      read: inputs.map(realPath).map((file) => [file, fingerprintOf(file, began)]),
      lookups,
    };
    return this.#cache.set(key, result);
  }
}

function analyse(emitted: Emitted, format: Format, source: string): Transpiled {
  const { code } = emitted;
  return {
    ...emitted,
    ...scan(code),
    ...commonJsExports(format === 'cjs' ? code : ''),
    outline: outline(code, format, source),
  };
}
