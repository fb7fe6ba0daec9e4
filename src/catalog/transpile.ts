import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, extname } from 'node:path';
import { pathToFileURL } from 'node:url';
import { up as findPackage } from 'empathic/package';
import { type BuildFailure, build, type Plugin } from 'esbuild';
import { orElse } from '../job/capture.ts';

export type Format = 'esm' | 'cjs';

/** One source file as JavaScript that can run from another folder. */
export interface Transpiled {
  format: Format;
  /** Each import of one of the project's own files stands in it as `placeholder(index)`. */
  code: string;
  imports: { file: string /** `import` takes a URL, and `require` a path. */; asUrl: boolean }[];
  /** Node can load the original as it is, as far as its own text goes. */
  native: boolean;
}

export function placeholder(index: number): string {
  return `pg-runner-import:${index}`;
}

const TYPESCRIPT = /\.([cm]?ts|[tj]sx)$/i;
const SOURCE = /\.([cm]?[tj]s|[tj]sx)$/i;

/** Compiles a file alone, never as a bundle, so that modules which several tasks import stay one module. */
export async function transpile(file: string, outfile: string): Promise<Transpiled> {
  const extension = extname(file).toLowerCase();
  const type = packageType(file);
  const format = extension[1] === 'm' || (extension[1] !== 'c' && type === 'module') ? 'esm' : 'cjs';
  try {
    return await transpileAs(format, file, outfile, type);
  } catch (error) {
    const awaitsAtTop = (error as BuildFailure).errors?.some(({ text }) => text.startsWith('Top-level await'));
    if (!awaitsAtTop) throw error;
    return transpileAs('esm', file, outfile, type);
  }
}

async function transpileAs(format: Format, file: string, outfile: string, type: unknown): Promise<Transpiled> {
  const imports: Transpiled['imports'] = [];
  const extension = extname(file);
  const [path, folder] = [JSON.stringify(file), JSON.stringify(dirname(file))];
  const { outputFiles, metafile } = await build({
    entryPoints: [file],
    outfile,
    format,
    platform: 'node',
    target: `node${process.versions.node}`,
    loader: { [extension]: extension.toLowerCase().replace(/^\.[cm]?/, '') as 'ts' | 'js' },
    // As Node resolves packages, not as a bundler would.
    conditions: ['module-sync', 'node-addons'],
    mainFields: ['main'],
    bundle: true,
    plugins: [redirectImports(format, imports)],
    // The code goes on seeing its own place.
    define: {
      'import.meta.url': JSON.stringify(pathToFileURL(file).href),
      'import.meta.filename': path,
      'import.meta.dirname': folder,
      __filename: path,
      __dirname: folder,
    },
    banner: { js: format === 'cjs' ? `"use strict"; require = require("node:module").createRequire(${path});` : '' },
    // Errors are matched by their class names.
    keepNames: true,
    treeShaking: false,
    sourcemap: 'inline',
    sourcesContent: false,
    metafile: true,
    write: false,
    logLevel: 'silent',
  });
  const usesImport = Object.values(metafile.inputs).some((input) => input.format === 'esm');
  const native = /^\.[cm]?js$/.test(extension) && !(usesImport && extension === '.js' && type === 'commonjs');
  return { format, code: outputFiles[0]?.text ?? '', imports, native };
}

function redirectImports(format: Format, imports: Transpiled['imports']): Plugin {
  return {
    name: 'redirect-imports',
    setup(plugin) {
      plugin.onResolve({ filter: /./ }, async ({ path, kind, resolveDir, importer, pluginData }) => {
        if (kind === 'entry-point' || pluginData) return undefined;
        const untouched = { path, external: true };
        if (isBuiltin(path) || kind === 'require-resolve') return untouched;
        const found = await plugin.resolve(path, { kind, resolveDir, importer, pluginData: true });
        // Node reports it if it is ever reached: the code may be ready to do without.
        if (found.errors.length > 0 || found.external) return kind === 'import-statement' ? undefined : untouched;

        const asUrl = kind === 'dynamic-import' || (kind === 'import-statement' && format === 'esm');
        const installed = /[/\\]node_modules[/\\]/.test(found.path);
        const own =
          TYPESCRIPT.test(found.path) || (!installed && SOURCE.test(found.path) && !isPackage(path, found.path));
        if (own) return { path: placeholder(imports.push({ file: found.path, asUrl }) - 1), external: true };
        if (!asUrl) return { path: installed ? path : found.path, external: true };
        // JSON is inlined, so that it needs no import attribute.
        return found.path.endsWith('.json') ? undefined : { path: pathToFileURL(found.path).href, external: true };
      });
    },
  };
}

/** A linked package, such as one in a workspace. Its JavaScript is left to Node like that of an installed one. */
function isPackage(specifier: string, file: string): boolean {
  const { name } = manifestOf(file);
  return typeof name === 'string' && `${specifier}/`.startsWith(`${name}/`);
}

function packageType(file: string): unknown {
  return manifestOf(file).type;
}

function manifestOf(file: string): { name?: unknown; type?: unknown } {
  const read = (path = '') => JSON.parse(new TextDecoder().decode(readFileSync(path)));
  return orElse(() => read(findPackage({ cwd: dirname(file) })), {});
}
