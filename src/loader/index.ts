// The module hooks. The build joins this folder into `bundle.cjs`, of which each thread has one copy.
import { realpathSync } from 'node:fs';
import nodeModule from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Build } from './build.ts';
import { requireAsync } from './commonjs.ts';
import { importHooks, OURS } from './import-hooks.ts';
import { HAS_SYNC_HOOKS } from './node-features.ts';
import { loadCompiler, Registry } from './registry.ts';
import { installRequireHooks } from './require-hooks.ts';

/** What the thread that runs the hooks for `import` must know, where they need one. */
interface ThreadData {
  onlyOurs: boolean;
  folders: string[];
  build?: Build;
}

const registry = new Registry();
let onlyOurs: boolean | undefined;
let hasImportHooks = false;

/** Makes this thread load modules from the builds in `folder`. The threads and forks that it starts then do too. */
export function useBuilds(folder: string): void {
  install(false);
  registry.addFolder(folder);
  process.env.PG_RUNNER_BUILDS = JSON.stringify([...registry.folders]);
  process.execArgv = ['--require', fileURLToPath(new URL('preload.cjs', import.meta.url))];
}

/** Imports a file of a build that is in use. */
export async function importBuilt(file: string): Promise<unknown> {
  const module = registry.get(file);
  // Through `import`, CommonJS would need the other hooks too.
  if (module?.format === 'cjs' && module.code) return (await requireAsync(file)).exports;
  return (await import(pathToFileURL(file).href + (onlyOurs ? OURS : ''))).default;
}

/** Compiles and imports a file in a process that is not a child, and leaves that process's other modules alone. */
export function compileAndImport(path: string, forbidden: string[] = []): Promise<unknown> {
  const file = realpathSync(path);
  install(true);
  registry.add({ modules: {}, sources: {}, usesImport: false, forbidden });
  registry.compile(file, 'import');
  return importBuilt(file);
}

/** The fingerprint of each of the project's files that this thread has compiled, as it was then. */
export function compiledSources(): Build['sources'] {
  return registry.sources;
}

/** Node does not say where in an ES module a syntax error is. This does, for the plain JavaScript that `entry` leads to. */
export function findSyntaxError(entry: string): string | undefined {
  const compiler = new (loadCompiler().Compiler)();
  try {
    return compiler.compile([entry], { checkJavaScript: true }).entries[0]?.problem;
  } finally {
    compiler.close();
  }
}

function install(scoped: boolean): void {
  if (onlyOurs !== undefined) return;
  onlyOurs = scoped;
  // `require` cannot mark a module's URL as ours.
  if (scoped) registry.hooksSeeRequiredEsm = false;
  process.setSourceMapsEnabled(true);
  installRequireHooks(registry, scoped);
  registry.onBuild = (build) => {
    if (HAS_SYNC_HOOKS) {
      const { registerHooks } = nodeModule as unknown as { registerHooks(hooks: object): void };
      if (!hasImportHooks) registerHooks(importHooks(registry, scoped));
    } else if (build.usesImport) {
      const folders = [...registry.folders];
      const data: ThreadData = { onlyOurs: scoped, folders, build: folders.length > 0 ? undefined : build };
      // Registering again only adds to what the thread knows.
      nodeModule.register(new URL(hasImportHooks ? 'thread.js?again' : 'thread.js', import.meta.url), { data });
    } else return;
    hasImportHooks = true;
  };
}

/** Called in the hooks' thread. */
export function initializeThread({ onlyOurs, folders, build }: ThreadData): ReturnType<typeof importHooks> {
  for (const folder of folders) registry.addFolder(folder);
  if (build) registry.add(build);
  return importHooks(registry, onlyOurs);
}

export { requireAsync };
