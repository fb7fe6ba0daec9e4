// What lets a file that was compiled to CommonJS use ESM's features. `compiler/link.ts` writes the calls to these.
import type Module from 'node:module';
import { createRequire, isBuiltin } from 'node:module';
import { basename, dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Registry } from './registry.ts';

/** The property of `module` at which compiled code finds its helpers. */
export const HELPERS = 'pgRunner';

type NativeImport = (specifier: string) => Promise<object>;

/** The top-level code of each async module, by its file. */
const evaluations = new Map<string, Promise<void>>();
let awaited: string | undefined;

/** Whether whoever is requiring this file will wait for its top-level code. */
export function isAwaited(file: string): boolean {
  return awaited === file;
}

/** Like `require`, but it waits for an async module. The exports come in a box, since they may have a `then`. */
export async function requireAsync(file: string, parent?: Module): Promise<{ exports: unknown }> {
  awaited = file;
  const exports = parent ? parent.require(file) : createRequire(file)(file);
  // In a cycle, the module that began it is waiting for this one.
  let ancestor: Module | null | undefined = parent;
  while (ancestor && ancestor.filename !== file) ancestor = ancestor.parent;
  if (!ancestor) await evaluations.get(file);
  return { exports };
}

/** `nativeImport` is the module's own `import()`, so that Node resolves from there. */
export function helpersFor(module: Module, registry: Registry) {
  return (nativeImport: NativeImport) => {
    const { filename } = module;
    const require = createRequire(filename);

    /** By `require` where that can, as in tsc's output, so that it gives the same copy as a static import. */
    const load = async (specifier: string): Promise<{ exports: unknown }> => {
      try {
        const isUrl = basename(specifier).includes('?') || (/^\w\w+:/.test(specifier) && !isBuiltin(specifier));
        const file = isUrl ? undefined : require.resolve(specifier);
        if (file && registry.load(file, 'import')?.format !== 'esm') return await requireAsync(file, module);
      } catch (error) {
        const { code } = error as NodeJS.ErrnoException;
        if (code !== 'ERR_REQUIRE_ASYNC_MODULE' && code !== 'ERR_PACKAGE_PATH_NOT_EXPORTED') throw error;
      }
      return { exports: Object.defineProperty({ ...(await nativeImport(specifier)) }, '__esModule', { value: true }) };
    };

    return {
      require,
      load,
      async import(specifier: unknown): Promise<unknown> {
        await undefined;
        const { exports } = await load(String(specifier));
        return Object(exports).__esModule ? exports : { ...Object(exports), default: exports };
      },
      meta: {
        url: pathToFileURL(filename).href,
        filename,
        dirname: dirname(filename),
        resolve: (specifier: string) =>
          isBuiltin(specifier)
            ? specifier.replace(/^(node:)?/, 'node:')
            : pathToFileURL(require.resolve(specifier)).href,
      },
      evaluate(topLevel: () => Promise<void>): void {
        evaluations.set(filename, topLevel());
      },
    };
  };
}
