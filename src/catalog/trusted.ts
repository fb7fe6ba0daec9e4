import { NO_TASK, taskPolicy } from '../job/policy.ts';
import { requireMeasurableMemory } from '../job/size.ts';
import { Child } from '../pool/child.ts';
import { isWithin, realPath } from '../pool/paths.ts';
import { type ChildSetup, silenced, type TaskModule } from '../pool/work.ts';
import { Compiler } from './compiler.ts';
import { type TaskFile, untrustedPaths } from './discover.ts';
import type { CatalogSettings, Loader } from './loader.ts';
import { Sources } from './sources.ts';
import { writablePaths } from './untrusted/granted.ts';

/** Loads many modules with few children. None of those outlives it: one that has seen old code must not judge new. */
export class TrustedLoader implements Loader {
  readonly folder: string;
  readonly sources = new Sources();
  readonly #settings: CatalogSettings;
  readonly #setup: ChildSetup;
  readonly #children = new Set<Child>();
  readonly #spare = new Set<Child>();
  #compiler: Compiler | undefined;
  #closed = false;

  constructor(folder: string, settings: CatalogSettings, setup: ChildSetup) {
    this.folder = folder;
    this.#settings = settings;
    this.#setup = silenced(setup);
  }

  async load({ name, file }: TaskFile): Promise<TaskModule> {
    const { runners, root, defaults, sandbox } = this.#settings;
    this.sources.add(file);
    // A grant that overlaps the runners folder is refused, and must not take the trusted modules down with it.
    this.#compiler ??= new Compiler(this.folder, this.sources, [
      ...untrustedPaths(runners),
      ...sandbox
        .flatMap(([, grant]) => writablePaths(grant, root))
        .filter((path) => !isWithin(path, realPath(runners)) && !isWithin(realPath(runners), path)),
    ]);
    const module = { name, ...(await this.#compiler.compile(file)), folder: this.folder, policy: NO_TASK };
    const child = this.#hire();
    const description = await child.describe(module);
    if ('problem' in description) throw new Error(description.problem);
    this.#spare.add(child);
    const policy = taskPolicy(defaults, description.settings);
    requireMeasurableMemory(policy.maxMemory);
    return { ...module, policy };
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const child of this.#children) child.kill();
    await Promise.all([...this.#children].map(({ gone }) => gone));
    this.#children.clear();
    this.#spare.clear();
  }

  #hire(): Child {
    if (this.#closed) throw new Error('Its loading was called off');
    const child = [...this.#spare].find(({ idle }) => idle) ?? new Child(this.#setup, {});
    this.#spare.delete(child);
    this.#children.add(child);
    return child;
  }
}
