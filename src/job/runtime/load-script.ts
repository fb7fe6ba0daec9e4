// `ctx.load`. The compiler is oxc and not tsc, whose own process would use up much of a small job's limits.
import { rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { NoRetryError } from '../errors/classes.ts';

/** A sandbox's folder for scripts. Node resolves the project's packages from there. */
export const SCRIPTS = '/scripts';
/** The package that a sandbox needs for this. */
export const SCRIPT_COMPILER = 'oxc-transform';

/** What stacks and syntax errors call the source. */
const NAME = 'script.ts';

/** By their source. Node never unloads a module, so evicting one would free nothing. */
const modules = new Map<string, Promise<unknown>>();
let count = 0;

/** Imports JavaScript or TypeScript text as an ES module. */
export async function loadScript<Module>(source: string, isSandboxed: boolean): Promise<Module> {
  if (!isSandboxed)
    throw new NoRetryError('ctx.load runs code only in a sandbox. Move this task under runners/untrusted/');
  if (typeof source !== 'string') throw new NoRetryError(`ctx.load takes source text, but got ${typeof source}`);
  if (!modules.has(source)) {
    const loading = importSource(source);
    modules.set(source, loading);
    // Its top-level code may succeed in a later job.
    loading.catch(() => modules.delete(source));
  }
  return modules.get(source) as Promise<Module>;
}

async function importSource(source: string): Promise<unknown> {
  const file = `${SCRIPTS}/script-${++count}.mjs`;
  process.setSourceMapsEnabled(true);
  writeFileSync(file, compile(source));
  try {
    return await import(pathToFileURL(file).href);
  } catch (error) {
    // V8 finds a few syntax errors that oxc leaves to it. One that the script throws as it runs has a frame in it.
    const isOwn = error instanceof SyntaxError && !/^ +at .*[ (/]script(\.ts|-\d+\.mjs):/m.test(error.stack ?? '');
    throw isOwn ? syntaxError(`${NAME}: ${error.message}`) : error;
  } finally {
    rmSync(file, { force: true });
  }
}

function compile(source: string): string {
  const { transformSync }: typeof import('oxc-transform') = createRequire(import.meta.url)(SCRIPT_COMPILER);
  const { code, map, errors } = transformSync(NAME, source, { sourceType: 'module', sourcemap: true });
  const error = errors.find(({ severity }) => severity === ('Error' as string));
  if (error) throw syntaxError(`${NAME}:${positionOf(source, error.labels.at(-1)?.start ?? 0)}: ${error.message}`);
  const encoded = Buffer.from(JSON.stringify({ ...map, sources: [`file:///${NAME}`] })).toString('base64');
  return `${code}\n//# sourceMappingURL=data:application/json;base64,${encoded}`;
}

/** Gives "line:column" for an offset in UTF-8 bytes. */
function positionOf(source: string, offset: number): string {
  const lines = Buffer.from(source).toString('utf8', 0, offset).split('\n');
  return `${lines.length}:${(lines.at(-1) as string).length + 1}`;
}

function syntaxError(message: string): Error {
  return Object.assign(new NoRetryError(message), { name: 'SyntaxError' });
}
