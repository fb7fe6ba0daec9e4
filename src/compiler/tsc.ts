// The calls to tsc itself, which is a native program that runs beside this process.
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import type { API, Diagnostic, RawCompilerOptions } from 'typescript/sync';
import { isInstalled } from '../loader/paths.ts';
import { memoized } from './files.ts';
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
    sourceMap: true,
  };
}

export class Tsc {
  #started: API | undefined;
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
  emitWithTypes(files: string[], tsconfig: Tsconfig, options: EmitOptions): { outputs: Emitted[]; inputs: string[] } {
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
    const ambient = project.fileNames.filter((file) => /\.d\.[cm]?ts$/.test(file) && !isInstalled(file));
    const program = this.#api.createProgram([...files, ...ambient], project.options as RawCompilerOptions);
    try {
      const texts = new Map<string, string>();
      for (const [name, { sourceFileName, text }] of program.getJavaScriptEmit(files).outputFiles)
        texts.set(`${sourceFileName}${name.endsWith('.map') ? '.map' : ''}`, text);
      const outputs = files.map((file) => emitted(texts.get(file) ?? '', texts.get(`${file}.map`)));
      return { outputs, inputs: [...program.getSourceFileNames()] };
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
    this.#started ??= new (require('typescript/sync') as typeof import('typescript/sync')).API({ cwd: '/' });
    return this.#started;
  }
}

function emitted(text: string, map: string | undefined): Emitted {
  return {
    code: text.replace(/^#!/, '//').replace(/\/\/# sourceMappingURL=.*\s*$/, ''),
    mappings: map ? JSON.parse(map).mappings : '',
  };
}

function describe({ startPosition, text }: Diagnostic): string {
  return `${(startPosition?.line ?? 0) + 1}:${(startPosition?.character ?? 0) + 1}: ${text}`;
}
