import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import { up as findPackage } from 'empathic/package';
import { parse as lex } from 'es-module-lexer';
import type { ImportKind, Plugin } from 'esbuild';
import { orElse } from '../job/or-else.ts';
import type { Sources } from './sources.ts';

/** An import of one of the project's own files. Where that will be is known only once every file has been read. */
export interface OwnImport {
  file: string;
  /** `import` takes a URL, and `require` a path. */
  asUrl: boolean;
}

export function placeholder(index: number): string {
  return `pg-runner-import:${index}`;
}

const TYPESCRIPT = /\.([cm]?ts|[tj]sx)$/i;
const SOURCE = /\.([cm]?[tj]s|[tj]sx)$/i;
const INTEROP = 'commonjs';

/** Leaves every import out of the compiled file, pointing at where it really is, and lists the project's own. */
export function redirectImports(
  { toEsm, inCommonJs }: { toEsm: boolean; inCommonJs: boolean },
  imports: OwnImport[],
  sources: Sources,
): Plugin {
  return {
    name: 'redirect-imports',
    setup(plugin) {
      plugin.onResolve({ filter: /./ }, async ({ path, kind, resolveDir, importer, namespace, pluginData }) => {
        if (kind === 'entry-point' || pluginData) return undefined;
        const untouched = { path, external: true };
        if (isBuiltin(path) || kind === 'require-resolve' || namespace === INTEROP) return untouched;
        const resolveAs = (how: ImportKind) =>
          plugin.resolve(path, { kind: how, resolveDir, importer, pluginData: true });
        // There, `import` means `require`, and must find the same copy of a package that comes in both formats.
        const meansRequire = inCommonJs && kind === 'import-statement';
        let found = await resolveAs(meansRequire ? 'require-call' : kind);
        if (meansRequire && found.errors.length > 0) found = await resolveAs(kind);
        // Node reports it if it is ever reached: the code may be ready to do without.
        if (found.errors.length > 0 || found.external) return kind === 'import-statement' ? undefined : untouched;

        const file = found.path;
        const asUrl = kind === 'dynamic-import' || (kind === 'import-statement' && toEsm);
        if (file.endsWith('.json')) sources.add(file);
        // JSON is inlined, so that it needs no import attribute.
        if (asUrl && file.endsWith('.json')) return undefined;
        const place = asUrl ? pathToFileURL(file).href : file;
        const target = isOwn(path, file) ? placeholder(imports.push({ file, asUrl }) - 1) : place;
        return meansRequire && toEsm && isCommonJs(file)
          ? { path: target, namespace: INTEROP }
          : { path: target, external: true };
      });
      // Gives what `tsc` would: every name that the module exports, and `exports.default` as the default of one that
      // was compiled from ESM. It is still imported, not required, so that modules run in the order written.
      plugin.onLoad({ filter: /./, namespace: INTEROP }, ({ path }) => ({
        contents: `import exported from ${JSON.stringify(path)}; module.exports = exported;`,
      }));
    },
  };
}

function isOwn(specifier: string, file: string): boolean {
  if (TYPESCRIPT.test(file)) return true;
  if (!SOURCE.test(file) || /[/\\]node_modules[/\\]/.test(file)) return false;
  // A linked package, such as one in a workspace, is left to Node like an installed one.
  return !`${specifier}/`.startsWith(`${manifestOf(file).name}/`);
}

function isCommonJs(file: string): boolean {
  if (!file.endsWith('.js')) return file.endsWith('.cjs');
  return manifestOf(file).type !== 'module' && !orElse(() => lex(readFileSync(file, 'utf8'))[3], false);
}

type Manifest = Partial<
  Record<'name' | 'type', unknown> & Record<'dependencies' | 'devDependencies' | 'optionalDependencies', object>
>;

export function manifestOf(file: string): Manifest {
  const read = (path = '') => JSON.parse(new TextDecoder().decode(readFileSync(path)));
  return orElse(() => read(findPackage({ cwd: dirname(file) })), {});
}
