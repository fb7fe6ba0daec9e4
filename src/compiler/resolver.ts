import { basename, dirname, isAbsolute, join, relative } from 'node:path';
import { up as ancestorsOf } from 'empathic/walk';
import { ResolverFactory } from 'oxc-resolver';
import { UsageError } from '../job/errors/classes.ts';
import type { ImportKind } from '../loader/build.ts';
import { isInstalled, isRelative, needsCompiling } from '../loader/paths.ts';
import { isWithin } from '../util/paths.ts';
import { isDeclaration, isFile, memoized } from './files.ts';
import type { Tsconfig, Tsconfigs } from './tsconfig.ts';

export interface Resolution {
  /** A real path. */
  file: string;
  /** Only `package` is left for Node to resolve at run time. */
  by: 'path' | 'alias' | 'package';
}

const SOURCES_OF = { '.js': ['.ts', '.tsx', '.jsx'], '.jsx': ['.tsx'], '.mjs': ['.mts'], '.cjs': ['.cts'] };
const TYPESCRIPT = ['.ts', '.tsx'];
const JAVASCRIPT = ['.js', '.jsx', '.json', '.node'];

/** Finds the file behind a specifier as Node does, and also as TypeScript does: by its source, or with no extension. */
export class Resolver {
  readonly #tsconfigs: Tsconfigs;
  readonly #shared = new ResolverFactory();
  readonly #variants = memoized((variant) => {
    const [kind = '', prefers] = variant.split(' ');
    const ordered = (sources: string[], plain: string[]) =>
      prefers === 'sources' ? [...sources, ...plain] : [...plain, ...sources];
    return this.#shared.cloneWithOptions({
      conditionNames: ['node', 'node-addons', 'module-sync', kind],
      extensions: ordered(TYPESCRIPT, JAVASCRIPT),
      extensionAlias: Object.fromEntries(Object.entries(SOURCES_OF).map(([js, ts]) => [js, ordered(ts, [js])])),
    });
  });

  constructor(tsconfigs: Tsconfigs) {
    this.#tsconfigs = tsconfigs;
  }

  resolve(specifier: string, importer: string, kind: ImportKind, tsconfig: Tsconfig): Resolution | undefined {
    const find = (request: string, prefersSources = needsCompiling(importer)) => {
      const resolver = this.#variants(`${kind} ${prefersSources ? 'sources' : 'plain'}`);
      // The resolver would take a `?` in the name of a folder for the start of a query.
      if (isAbsolute(request) && request.includes('?'))
        return resolver.sync(dirname(request), `./${basename(request)}`).path;
      return resolver.sync(dirname(importer), request).path;
    };
    if (isRelative(specifier) || isAbsolute(specifier)) return by('path', find(specifier));

    const asPackage = () => by('package', find(specifier, false));
    for (const alias of isInstalled(importer) && !needsCompiling(importer) ? [] : tsconfig.aliasesOf(specifier)) {
      const file = find(alias);
      if (!file || isDeclaration(file)) continue;
      // `baseUrl` matches every name, and must not hide a package that has the name of a folder.
      const isByBaseUrl = tsconfig.baseUrl !== undefined && alias === join(tsconfig.baseUrl, specifier);
      const outDir = needsCompiling(importer) ? undefined : this.#outDirHolding(importer, tsconfig);
      if (!outDir || isWithin(outDir, file)) return (isByBaseUrl && asPackage()) || by('alias', file);
      return asPackage() ?? by('alias', builtFrom(file, outDir, specifier));
    }
    return asPackage();
  }

  #outDirHolding(importer: string, { file }: Tsconfig): string | undefined {
    return file && this.#tsconfigs.outDirsBeside(file).find((outDir) => isWithin(outDir, importer));
  }
}

function by(way: Resolution['by'], file: string | undefined): Resolution | undefined {
  return file === undefined ? undefined : { file, by: way };
}

/** tsc leaves aliases in its output, where they still point at the sources. Those may differ from what was built. */
function builtFrom(source: string, outDir: string, specifier: string): string {
  const output = source.replace(/\.([cm]?)(ts|[tj]sx)$/, '.$1js');
  // The root of the sources is often left for tsc to work out. The longest path that fits is the right one.
  const built = ancestorsOf(dirname(source))
    .map((root) => join(outDir, relative(root, output)))
    .findLast(isFile);
  if (built) return built;
  throw new UsageError(
    `"paths" leads from "${specifier}" to ${source}, of which ${outDir} has no build. Build it again`,
  );
}
