import { mkdirSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { dir as findFolder } from 'empathic/find';
import { type BuildFailure, stop as stopEsbuild } from 'esbuild';
import type { ModuleRef } from '../child/protocol.ts';
import { UsageError } from '../job/errors.ts';
import { isWithin } from '../pool/paths.ts';
import { placeholder } from './imports.ts';
import { Sources } from './sources.ts';
import { type Transpiled, transpile } from './transpile.ts';

/**
 * Makes modules loadable by a plain Node, so that no child pays for a loader. TypeScript, and JavaScript that imports
 * it, is compiled once into `folder`. All other JavaScript is loaded where it is. No user code runs here.
 */
export class Compiler {
  readonly #folder: string;
  readonly #sources: Sources;
  readonly #forbidden: string[];
  readonly #transpiled = new Map<string, Promise<Transpiled>>();
  readonly #outputs = new Map<string, string>();

  /** No code may come from the `forbidden` folders, which are real paths. */
  constructor(folder: string, sources = new Sources(), forbidden: string[] = []) {
    this.#folder = folder;
    this.#sources = sources;
    this.#forbidden = forbidden;
  }

  /** Rejects with the place and cause of the first error in the file or in anything that it imports. */
  async compile(path: string): Promise<ModuleRef> {
    const file = realpathSync(path);
    const graph = new Map<string, Transpiled>();
    await this.#crawl(file, graph, new Set());
    const unwritten = [...needingCompilation(graph)].filter(([source]) => !this.#outputs.has(source));
    if (unwritten.length > 0 && this.#outputs.size === 0) this.#makeFolder(file);
    for (const [source, { format }] of unwritten) {
      const name = `${this.#outputs.size}-${basename(source).slice(0, 100)}.${format === 'esm' ? 'mjs' : 'cjs'}`;
      this.#outputs.set(source, join(this.#folder, name));
    }
    for (const [source, transpiled] of unwritten) writeFileSync(this.#placeOf(source), this.#link(transpiled));
    return { entry: this.#placeOf(file), compiled: this.#outputs.has(file) };
  }

  async #crawl(file: string, graph: Map<string, Transpiled>, seen: Set<string>): Promise<void> {
    if (seen.has(file)) return;
    seen.add(file);
    if (this.#forbidden.some((folder) => isWithin(folder, file))) {
      throw new UsageError(
        `It imports ${file}, which may only run in a sandbox: it is under untrusted/, or where such a task can write`,
      );
    }
    this.#sources.add(file);
    const pending =
      this.#transpiled.get(file) ?? transpile(file, join(this.#folder, 'out.js'), this.#sources).catch(explain);
    this.#transpiled.set(file, pending);
    const transpiled = await pending;
    graph.set(file, transpiled);
    await Promise.all(transpiled.imports.map((imported) => this.#crawl(imported.file, graph, seen)));
  }

  #placeOf(source: string): string {
    return this.#outputs.get(source) ?? source;
  }

  #link({ code, imports }: Transpiled): string {
    return imports.reduce((linked, { file, asUrl }, index) => {
      const place = this.#placeOf(file);
      return linked.replaceAll(`"${placeholder(index)}"`, () =>
        JSON.stringify(asUrl ? pathToFileURL(place).href : place),
      );
    }, code);
  }

  #makeFolder(firstFile: string): void {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    // For an import whose package name is computed, which Node resolves from where the compiled file is.
    const packages = findFolder('node_modules', { cwd: dirname(firstFile) });
    if (packages) symlinkSync(packages, join(this.#folder, 'node_modules'), 'junction');
  }
}

/** The files that Node cannot load, and those that import one of them, however indirectly. */
function needingCompilation(graph: Map<string, Transpiled>): Map<string, Transpiled> {
  const needing = new Map<string, Transpiled>();
  for (let size = -1; size < needing.size; ) {
    size = needing.size;
    for (const [file, transpiled] of graph) {
      if (!transpiled.native || transpiled.imports.some((imported) => needing.has(imported.file)))
        needing.set(file, transpiled);
    }
  }
  return needing;
}

async function explain(error: BuildFailure): Promise<never> {
  // Its helper process has died. The next build then starts another.
  if (!error.errors) await stopEsbuild();
  const [first] = error.errors ?? [];
  if (!first?.location) throw error;
  const { file, line, column } = first.location;
  throw new SyntaxError(`${resolve(file)}:${line}:${column + 1}: ${first.text}`);
}
