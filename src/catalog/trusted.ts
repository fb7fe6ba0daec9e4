import { setTimeout as sleep } from 'node:timers/promises';
import type { CompiledEntry } from '../compiler/compiler.ts';
import { requireMeasurableMemory } from '../job/options/size.ts';
import { NO_TASK, taskPolicy } from '../job/rules/policy.ts';
import { Child, type Description } from '../pool/child.ts';
import { SingleUseChild } from '../pool/single-use/child.ts';
import { type ChildSetup, silenced, type TaskModule } from '../pool/types.ts';
import { isWithin, realPath } from '../util/paths.ts';
import { compile } from './compile.ts';
import { type TaskFile, untrustedPaths } from './discover.ts';
import type { CatalogSettings, Loader } from './loader.ts';
import { Sources } from './sources.ts';
import { writablePaths } from './untrusted/granted.ts';

/** In milliseconds. */
const SLOW_LOAD = 1000;

/** Loads many modules with few children. None of those outlives it: one that has seen old code must not judge new. */
export class TrustedLoader implements Loader {
  readonly folder: string;
  readonly sources: Sources;
  readonly #settings: CatalogSettings;
  readonly #setup: ChildSetup;
  readonly #children = new Set<Child | SingleUseChild>();
  readonly #spare = new Set<Child>();
  #compiled: Promise<Map<TaskFile, CompiledEntry | undefined>> | undefined;
  #lastTurn: Promise<unknown> = Promise.resolve();
  #closed = false;

  constructor(folder: string, settings: CatalogSettings, setup: ChildSetup) {
    this.folder = folder;
    this.sources = new Sources(folder);
    this.#settings = settings;
    this.#setup = silenced(setup);
  }

  async load(found: TaskFile, all: TaskFile[]): Promise<TaskModule> {
    if (!this.#compiled) {
      this.#compiled = this.#compile(all);
      // It starts while the compiler is at work.
      this.#spare.add(this.#start(() => new Child(this.#setup, {})));
    }
    const { file: entry, needsHooks, problem } = (await this.#compiled).get(found) as CompiledEntry;
    if (problem) throw new Error(problem);
    const { folder } = this;
    const module = { name: found.name, entry, build: needsHooks ? folder : undefined, folder, policy: NO_TASK };
    const description = await this.#describe(module);
    if ('problem' in description) throw new Error(description.problem);
    const policy = taskPolicy(this.#settings.defaults, description.settings);
    requireMeasurableMemory(policy.maxMemory);
    return { ...module, policy };
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const child of this.#children) child.close();
    await Promise.all([...this.#children].map(({ gone }) => gone));
    this.#children.clear();
    this.#spare.clear();
  }

  async #compile(tasks: TaskFile[]): Promise<Map<TaskFile, CompiledEntry | undefined>> {
    const { runners, root, sandbox } = this.#settings;
    const files = tasks.map(({ file }) => file);
    for (const file of files) this.sources.add(file);
    // A grant that overlaps the runners folder is refused, and must not take the trusted modules down with it.
    const writable = sandbox
      .flatMap(([, grant]) => writablePaths(grant, root))
      .filter((path) => !isWithin(path, realPath(runners)) && !isWithin(realPath(runners), path));
    const order = { files, forbidden: [...untrustedPaths(runners), ...writable], folder: this.folder };
    const entries = await compile(order, (module) => this.#start(() => new SingleUseChild(module, this.#setup)));
    return new Map(tasks.map((task, i) => [task, entries[i]]));
  }

  /**
   * Modules take turns in one child, since they share most of their imports. One that is slow keeps its child to itself,
   * and the next gets another, so that a module which hangs holds up no other for long.
   */
  #describe(module: TaskModule): Promise<Description> {
    const turn = this.#lastTurn.then(() => {
      const child = [...this.#spare].find(({ isFree }) => isFree) ?? this.#start(() => new Child(this.#setup, {}));
      this.#spare.delete(child);
      return { described: child.describe(module).finally(() => this.#spare.add(child)) };
    });
    const description = turn.then(({ described }) => described);
    this.#lastTurn = turn
      .then(() => Promise.race([description, sleep(SLOW_LOAD, undefined, { ref: false })]))
      .catch(() => {});
    return description;
  }

  #start<T extends Child | SingleUseChild>(spawn: () => T): T {
    if (this.#closed) throw new Error('Its loading was called off');
    const child = spawn();
    this.#children.add(child);
    return child;
  }
}
