// Lets `require` find and run compiled modules, at the paths of their sources.
import Module from 'node:module';
import { codeOf } from './build.ts';
import { HELPERS, helpersFor, isAwaited } from './commonjs.ts';
import type { Registry } from './registry.ts';

type Loading = Module & { _compile(code: string, file: string, format?: string): void };
type Extension = (module: Loading, file: string) => void;

/** The parts of Node's CommonJS loader that every `require` hook patches. */
const loader = Module as unknown as {
  _resolveFilename(request: string, parent: Module | null, isMain?: boolean, options?: { paths?: string[] }): string;
  _extensions: Record<'.js' | '.ts' | '.tsx', Extension>;
};

/** With `onlyOurs`, what a module that is in no build requires is left as it was. */
export function installRequireHooks(registry: Registry, onlyOurs: boolean): void {
  const isOurs = (file: string | undefined) => !onlyOurs || (file !== undefined && registry.get(file) !== undefined);

  const resolve = loader._resolveFilename;
  loader._resolveFilename = function (request, parent, ...rest) {
    const askNode = () => resolve.call(this, request, parent, ...rest);
    if (rest[1]?.paths || !isOurs(parent?.filename)) return askNode();
    const route = registry.route(request, parent?.filename ?? undefined, 'require');
    if ('file' in route) return route.file;
    try {
      return askNode();
    } catch (error) {
      const file = route.fallback();
      if (file === undefined) throw error;
      return file;
    }
  };

  // Node gives every extension that it does not know to the handler of `.js`. Some libraries look for one of `.ts`.
  const original = { ...loader._extensions };
  for (const extension of ['.js', '.ts', '.tsx'] as const) {
    loader._extensions[extension] = (module, file) => {
      // Where no other loader takes TypeScript, these hooks take all of it, such as the entities that an ORM requires.
      const isForUs = !original['.ts'] || isOurs(file) || isOurs(module.parent?.filename);
      const built = isForUs ? registry.load(file, 'require') : undefined;
      const code = built && codeOf(built);
      if (!built || code === undefined) return (original[extension] ?? original['.js'])(module, file);
      if (built.isAsync && !isAwaited(file)) {
        const message = `${file} has a top-level await, or imports a file that has, so require() cannot load it`;
        throw Object.assign(new Error(`${message}. Use import`), { code: 'ERR_REQUIRE_ASYNC_MODULE' });
      }
      Object.defineProperty(module, HELPERS, { value: helpersFor(module, registry) });
      module._compile(code, file, built.format === 'esm' ? 'module' : 'commonjs');
    };
  }
}
