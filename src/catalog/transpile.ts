import { dirname, extname } from 'node:path';
import { pathToFileURL } from 'node:url';
import { init as initLexer, parse as lex } from 'es-module-lexer';
import { type BuildFailure, build } from 'esbuild';
import { CHILD_CONDITION } from '../child/protocol.ts';
import { manifestOf, type OwnImport, redirectImports } from './imports.ts';
import type { Sources } from './sources.ts';

export type Format = 'esm' | 'cjs';

/** One source file as JavaScript that can run from another folder. */
export interface Transpiled {
  format: Format;
  /** Each import of one of the project's own files stands in it as a placeholder. */
  code: string;
  imports: OwnImport[];
  /** Node can load the original as it is, as far as its own text goes. */
  native: boolean;
}

const JAVASCRIPT = /^\.[cm]?js$/;

/**
 * Compiles a file alone, never as a bundle, so that modules which several tasks import stay one module. A file keeps
 * the format that it is written in, whatever its project's type: only as ESM can it import everything.
 */
export async function transpile(file: string, outfile: string, sources: Sources): Promise<Transpiled> {
  await initLexer();
  try {
    const asEsm = await transpileAs('esm', file, outfile, sources);
    return asEsm.written === 'cjs' ? await transpileAs('cjs', file, outfile, sources) : asEsm;
  } catch (error) {
    // Plain JavaScript is Node's to judge, but for its own syntax errors, of which Node does not give the place.
    const [first] = (error as BuildFailure).errors ?? [];
    const ownSyntax =
      !first ||
      (file.endsWith(first.location?.file.replace(/^(\.\.\/)+/, '') ?? '') &&
        !first.text.startsWith('Could not resolve'));
    if (ownSyntax || !JAVASCRIPT.test(extname(file))) throw error;
    return { format: 'esm', code: '', imports: [], native: true };
  }
}

async function transpileAs(
  format: Format,
  file: string,
  outfile: string,
  sources: Sources,
): Promise<Transpiled & { written?: Format }> {
  const imports: OwnImport[] = [];
  const extension = extname(file);
  const { type } = manifestOf(file);
  const inCommonJs = /^\.c/i.test(extension) || (!/^\.m/i.test(extension) && type !== 'module');
  const { outputFiles, metafile } = await build({
    entryPoints: [file],
    outfile,
    format,
    platform: 'node',
    target: `node${process.versions.node}`,
    loader: { [extension]: extension.toLowerCase().replace(/^\.[cm]?/, '') as 'ts' | 'js' },
    // As Node resolves packages, not as a bundler would.
    conditions: ['module-sync', 'node-addons', CHILD_CONDITION],
    mainFields: ['main'],
    bundle: true,
    plugins: [redirectImports({ toEsm: format === 'esm', inCommonJs }, imports, sources)],
    define: { 'import.meta': '__source', __filename: '__source.filename', __dirname: '__source.dirname' },
    banner: { js: prelude(format, file) },
    // Errors are matched by their class names.
    keepNames: true,
    treeShaking: false,
    sourcemap: 'inline',
    sourcesContent: false,
    metafile: true,
    write: false,
    logLevel: 'silent',
  });
  const entryPoint = Object.values(metafile.outputs)[0]?.entryPoint ?? '';
  const written = metafile.inputs[entryPoint]?.format;
  const native = JAVASCRIPT.test(extension) && !(written === 'esm' && extension === '.js' && type === 'commonjs');
  // There is no `module` in ESM, and a task's file is never the main one.
  const code = (outputFiles[0]?.text ?? '').replaceAll('__require.main === module', 'false');
  return { format, written, code: anchorComputedImports(code), imports, native };
}

/** One line that lets the code go on seeing its own place, as `import.meta` and as `require`. */
function prelude(format: Format, file: string): string {
  const url = JSON.stringify(pathToFileURL(file).href);
  const place = `url: ${url}, filename: ${JSON.stringify(file)}, dirname: ${JSON.stringify(dirname(file))}`;
  const anchor = `const __anchor = (name) => /^\\.\\.?\\//.test(name) ? new URL(name, ${url}).href : name;`;
  return format === 'esm'
    ? `const require = globalThis.process.getBuiltinModule("node:module").createRequire(${url}); ${anchor} ` +
        `const __source = { ${place}, resolve: (name) => import.meta.resolve(__anchor(name)) };`
    : `"use strict"; require = require("node:module").createRequire(${url}); ${anchor} const __source = { ${place} };`;
}

/** A relative name that is only known at run time must still be relative to the source. */
function anchorComputedImports(code: string): string {
  return lex(code)[0]
    .filter((found) => found.type === 'dynamic' && found.specifier === undefined)
    .reduceRight(
      (text, { start, end }) => `${text.slice(0, start)}__anchor(${text.slice(start, end)})${text.slice(end)}`,
      code,
    );
}
