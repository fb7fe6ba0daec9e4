// Lets `import` find and run compiled modules, at the URLs of their sources.
import { readFileSync } from 'node:fs';
import type { LoadFnOutput, LoadHookContext, ResolveFnOutput, ResolveHookContext } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { type BuiltModule, codeOf } from './build.ts';
import { isInstalled, needsCompiling } from './paths.ts';
import type { Registry } from './registry.ts';

/** In a process that is not ours, only URLs with this query are. Node never forgets a URL that has failed to load. */
export const OURS = '?pg-runner';

/** Node's own step. It answers at once in `module.registerHooks`, and with a promise in `module.register`. */
type Next<Context, Output> = (input: string, context?: Context) => Output | Promise<Output>;

export function importHooks(registry: Registry, onlyOurs: boolean) {
  const isOurs = (url = '') => !onlyOurs || url.endsWith(OURS);

  /** Compiled CommonJS runs at its plain path. A package that imports TypeScript by URL does so for the task, as an ORM does. */
  const importsForUs = (importer: string | undefined, specifier: string) =>
    importer !== undefined &&
    (registry.get(importer)?.format === 'cjs' || (isInstalled(importer) && needsCompiling(pathOf(specifier) ?? '')));

  /** Plain JavaScript that imports nothing of ours keeps its URL, so that the process has one copy of it. */
  const found = (url: string): ResolveFnOutput => {
    const module = onlyOurs && url.startsWith('file:') ? registry.load(fileURLToPath(url), 'import') : undefined;
    const isMarked = url.endsWith('.json') || (module && (module.code || Object.keys(module.imports).length > 0));
    return { url: onlyOurs && isMarked && !url.includes('?') ? url + OURS : url, shortCircuit: true };
  };

  return {
    resolve(specifier: string, context: ResolveHookContext, next: Next<ResolveHookContext, ResolveFnOutput>) {
      const { parentURL, conditions } = context;
      if (isRequire(conditions)) return next(specifier, context);
      if (!isOurs(parentURL) && !isOurs(specifier) && !importsForUs(pathOf(parentURL), specifier))
        return next(specifier, context);
      const [, name = specifier, query = ''] = /^([^?]+)(\?.*)$/.exec(specifier) ?? [];
      const route = registry.route(pathOf(name) ?? name, pathOf(parentURL), 'import');
      if ('file' in route) return found(pathToFileURL(route.file).href + query);
      return settle(
        () => next(specifier, context),
        (output) => (onlyOurs ? found(output.url) : output),
        (error) => {
          const file = route.fallback();
          if (file === undefined) throw error;
          return found(pathToFileURL(file).href + query);
        },
      );
    },

    load(url: string, context: LoadHookContext, next: Next<LoadHookContext, LoadFnOutput>) {
      const file = isRequire(context.conditions) || context.importAttributes?.type ? undefined : pathOf(url);
      const source = file !== undefined && isOurs(url) && !registry.isCompiling ? sourceOf(file, registry) : undefined;
      return source === undefined ? next(url, context) : { format: 'module' as const, source, shortCircuit: true };
    },
  };
}

function sourceOf(file: string, registry: Registry): string | undefined {
  // As under tsx, JSON needs no import attribute, and its keys can be imported by name.
  if (file.endsWith('.json')) return facade(file, { exports: keysOf(file), nodeInterop: true });
  const module = registry.load(file, 'import');
  return module?.code && module.format === 'cjs' ? facade(file, module) : module && codeOf(module);
}

/** An ES module that stands for a CommonJS one. Node would look for the names in the file on disk, which is the source. */
function facade(file: string, { exports = [], nodeInterop, isAsync }: Partial<BuiltModule>): string {
  const path = JSON.stringify(file);
  const names = exports.filter((name) => name !== 'default' && name.isWellFormed()).map((name) => JSON.stringify(name));
  return [
    `const require = process.getBuiltinModule('node:module').createRequire(${path});`,
    isAsync
      ? `const all = (await require(${JSON.stringify(fileURLToPath(import.meta.url))}).requireAsync(${path})).exports;`
      : `const all = require(${path});`,
    `export default ${!nodeInterop && exports.includes('default') ? 'all.__esModule ? all.default : all' : 'all'};`,
    ...names.map((name, i) => `const _${i} = all[${name}]; export { _${i} as ${name} };`),
  ].join('\n');
}

function keysOf(file: string): string[] {
  try {
    const value = JSON.parse(new TextDecoder().decode(readFileSync(file)));
    return typeof value === 'object' && value !== null && !Array.isArray(value) ? Object.keys(value) : [];
  } catch (error) {
    throw new SyntaxError(`${file}: ${(error as Error).message}`);
  }
}

/** `module.registerHooks` also sees each `require`, which has hooks of its own. */
function isRequire(conditions: Iterable<string> = []): boolean {
  return [...conditions].includes('require');
}

function pathOf(url: string | undefined): string | undefined {
  return url?.startsWith('file:') ? fileURLToPath(url) : undefined;
}

/** Like `then`, but it stays synchronous if `run` is. */
function settle<T>(
  run: () => T | Promise<T>,
  onValue: (value: T) => T,
  onError: (error: unknown) => T,
): T | Promise<T> {
  let value: T | Promise<T>;
  try {
    value = run();
  } catch (error) {
    return onError(error);
  }
  return value instanceof Promise ? value.then(onValue, onError) : onValue(value);
}
