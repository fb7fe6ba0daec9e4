// The calls to tsc itself, which is a native program that runs beside this process.
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import type { API, Diagnostic, RawCompilerOptions } from 'typescript/sync';
import { isInstalled } from '../loader/paths.ts';
import { isDeclaration, memoized } from './files.ts';
import { type Lookup, recordingInto } from './lookups.ts';
import type { Tsconfig } from './tsconfig.ts';

/** As in a tsconfig's `compilerOptions`. */
export type EmitOptions = Record<string, unknown>;

export interface Emitted {
  code: string;
  /** The `mappings` of its source map. */
  mappings: string;
  /** The first syntax error, as "line:column: text". */
  error?: string;
}

const require = createRequire(import.meta.url);

export const TSC_VERSION: string = require('typescript/package.json').version;

/** In characters. */
const MINIFIED_LINE = 50_000;

/** Those of a project's options that change what its code does. */
const PASSED_ON = [
  'experimentalDecorators',
  'emitDecoratorMetadata',
  'strict',
  'strictNullChecks',
  'verbatimModuleSyntax',
  'jsxFactory',
  'jsxFragmentFactory',
  'jsxImportSource',
] as const;

/** The target is what every supported Node runs, so that no more helpers than need be get into a function's text. */
export function emitOptions(
  { options }: Tsconfig,
  module: 'nodenext' | 'commonjs' | 'preserve',
  source: string,
): EmitOptions {
  const jsx = options.jsx?.toLowerCase() ?? '';
  const isClassic = options.jsxFactory !== undefined || /@jsx\s/.test(source);
  return {
    ...Object.fromEntries(PASSED_ON.map((name) => [name, options[name]])),
    target: 'es2023',
    useDefineForClassFields:
      options.useDefineForClassFields ?? !/^es([356]|201\d|202[01])$/i.test(options.target ?? ''),
    module,
    moduleDetection: 'force',
    // Where the project leaves JSX to its bundler, this does what the bundlers do by default.
    jsx: ['react', 'react-jsx', 'react-jsxdev'].includes(jsx) ? jsx : isClassic ? 'react' : 'react-jsx',
    // A file that is compiled alone cannot inline the members of another's.
    preserveConstEnums: true,
    allowJs: true,
    removeComments: true,
    // The time that tsc takes for a map grows with the square of a line's length.
    sourceMap: source.split('\n').every((line) => line.length < MINIFIED_LINE),
  };
}

export class Tsc {
  #started: API | undefined;
  /** All since tsc started, since it need not ask twice. */
  readonly #lookups = new Map<string, Lookup>();
  readonly #parsed = memoized(
    (json) =>
      this.#api.parseJsonConfigFileContent({ compilerOptions: JSON.parse(json), files: [] }, { configDirectory: '/' })
        .options,
  );

  /** Compiles a file with no sight of any other. */
  transpile(fileName: string, source: string, options: EmitOptions): Emitted {
    const { outputText, sourceMapText, diagnostics } = this.#api.transpileModule(source, {
      fileName,
      compilerOptions: this.#parsed(JSON.stringify(options)) as RawCompilerOptions,
      reportDiagnostics: true,
    });
    // One with no place is about an option that is of no use here.
    const error = diagnostics?.find(({ startPosition }) => startPosition);
    return { ...emitted(outputText, sourceMapText), error: error && describe(error) };
  }

  /** Compiles files with the types of all that they import, as a build by tsc would. Lists every file that it has read. */
  emitWithTypes(
    files: string[],
    tsconfig: Tsconfig,
    options: EmitOptions,
  ): { outputs: [file: string, Emitted][]; inputs: string[]; lookups: Lookup[] } {
    const { paths, lib, customConditions } = tsconfig.options;
    const { include, exclude, files: listed } = tsconfig.json;
    const { baseUrl } = tsconfig;
    const aliases = Object.keys(paths ?? {}).map((pattern) => [pattern, tsconfig.aliasesOf(pattern)]);
    const project = this.#api.parseJsonConfigFileContent(
      {
        ...(tsconfig.file ? { include, exclude, files: listed } : { files: [] }),
        compilerOptions: {
          ...options,
          allowJs: false,
          moduleResolution: options.module === 'nodenext' ? 'nodenext' : 'bundler',
          // TypeScript 7 has no `baseUrl`.
          paths: { ...(baseUrl && { '*': [`${baseUrl}/*`] }), ...Object.fromEntries(aliases) },
          lib: lib ?? ['es2023'],
          customConditions,
          types: [],
        },
      },
      { configDirectory: dirname(tsconfig.file ?? (files[0] as string)) },
    );
    const ambient = project.fileNames.filter((file) => isDeclaration(file) && !isInstalled(file));
    const program = this.#api.createProgram([...files, ...ambient], project.options as RawCompilerOptions);
    try {
      const texts = new Map<string, string>();
      for (const [name, { sourceFileName, text }] of program.getJavaScriptEmit(files).outputFiles)
        texts.set(`${sourceFileName}${name.endsWith('.map') ? '.map' : ''}`, text);
      const outputs = files.map((file): [string, Emitted] => [
        file,
        emitted(texts.get(file) ?? '', texts.get(`${file}.map`)),
      ]);
      return { outputs, inputs: [...program.getSourceFileNames()], lookups: [...this.#lookups.values()] };
    } finally {
      program.dispose();
    }
  }

  close(): void {
    this.#started?.close();
    this.#started = undefined;
  }

  /** Started only on a miss of the cache. */
  get #api(): API {
    const { API }: typeof import('typescript/sync') = require('typescript/sync');
    const { serverFS }: typeof import('typescript/fs') = require('typescript/fs');
    this.#started ??= new API({ cwd: '/', fs: recordingInto(this.#lookups, serverFS.useOS) });
    return this.#started;
  }
}

function emitted(text: string, map: string | undefined): Emitted {
  return {
    code: text.replace(/^#!/, '//').replace(/(?<=^|\n)\/\/# sourceMappingURL=.*\s*$/, ''),
    mappings: map ? JSON.parse(map).mappings : '',
  };
}

function describe({ startPosition, text }: Diagnostic): string {
  return `${(startPosition?.line ?? 0) + 1}:${(startPosition?.character ?? 0) + 1}: ${text}`;
}
