import { join } from 'node:path';
import PQueue from 'p-queue';
import { DiscoveryError, messageOf } from '../job/errors/classes.ts';
import { isUntrusted } from '../job/options/grants.ts';
import type { TaskReport } from '../job/rules/policy.ts';
import { reachableFrom, readModules } from '../loader/build.ts';
import { checkRelease, throughLink } from '../pool/process/release.ts';
import { removeFolder } from '../pool/process/remove-folder.ts';
import type { ChildSetup, TaskModule } from '../pool/types.ts';
import { now } from '../util/clock.ts';
import { listTasks, type TaskFile } from './discover.ts';
import type { CatalogSettings, Loader } from './loader.ts';
import { TrustedLoader } from './trusted.ts';
import { UntrustedLoader } from './untrusted/loader.ts';

const AT_ONCE = 4;
const FIRST_RETRY = 500;
const LONGEST_RETRY = 5000;
/** While its files stay the same. Its loading may cost as much as a job. */
const LONGEST_UNTRUSTED_RETRY = 300_000;

export interface CatalogListener {
  onChange(): void;
  /** The modules of these tasks are being loaded anew, or have been removed. */
  onOutdated(names: string[]): void;
  /** Those of the jobs that have not ended. */
  modulesInUse(): TaskModule[];
}

interface Entry {
  found: TaskFile;
  loader: Loader;
  state: { kind: 'loading' } | { kind: 'ready'; module: TaskModule } | { kind: 'broken'; problem: string };
  failures: number;
  retry?: NodeJS.Timeout;
}

/** The tasks that a worker has, and which of them load. A broken one is tried again until it is mended. */
export class Catalog {
  /** Goes up with every change. */
  version = 0;
  readonly #settings: CatalogSettings;
  readonly #setup: ChildSetup;
  readonly #listener: Partial<CatalogListener>;
  readonly #entries = new Map<string, Entry>();
  readonly #loaders = new Set<Loader>();
  /** Apart, so that untrusted modules that hang cannot hold up the others. */
  readonly #trustedTurns = new PQueue({ concurrency: AT_ONCE });
  readonly #untrustedTurns = new PQueue({ concurrency: AT_ONCE });
  readonly #listings = new PQueue({ concurrency: 1 });
  #folders = 0;
  #closed = false;

  constructor(settings: CatalogSettings, setup: ChildSetup, listener: Partial<CatalogListener> = {}) {
    this.#settings = { ...settings, runners: throughLink(settings.runners), root: throughLink(settings.root) };
    this.#setup = setup;
    this.#listener = listener;
  }

  /** Resolves when each module has been tried once. Each task is available as soon as its own has loaded. */
  async load(given: TaskFile[]): Promise<void> {
    const files = given.map((found) => ({ ...found, file: throughLink(found.file) }));
    const trusted = this.#newLoader(TrustedLoader);
    const entries = files.map((found): Entry => {
      const loader = isUntrusted(found.name) ? this.#newLoader(UntrustedLoader) : trusted;
      return { found, loader, state: { kind: 'loading' }, failures: 0 };
    });
    for (const entry of entries) this.#entries.set(entry.found.name, entry);
    const [shared, own] = [
      entries.filter(({ loader }) => loader === trusted),
      entries.filter(({ loader }) => loader !== trusted),
    ];
    await Promise.all([this.#tryAll(trusted, shared), ...own.map((entry) => this.#tryAll(entry.loader, [entry]))]);
  }

  /** Takes up what has changed in the folder, or else everything anew. Gives the loading, if there is any to do. */
  refresh(scope: 'changes' | 'everything'): Promise<{ loaded: Promise<void> } | undefined> {
    return this.#listings.add(async () => {
      checkRelease();
      const files = new Map((await listTasks(this.#settings.runners)).map((found) => [found.name, found]));
      const names = [...new Set([...files.keys(), ...this.#entries.keys()])];
      const outdated = scope === 'everything' ? names : this.#outdatedAmong(names, files);
      if (outdated.length === 0 || this.#closed) return undefined;
      for (const name of outdated) {
        clearTimeout(this.#entries.get(name)?.retry);
        this.#entries.delete(name);
      }
      const loaded = this.load(outdated.flatMap((name) => files.get(name) ?? []));
      this.#listener.onOutdated?.(outdated);
      this.#announce();
      return { loaded: Promise.all([loaded, this.#sweep()]).then(() => {}) };
    });
  }

  has(name: string): boolean {
    return this.#entries.has(name);
  }

  /** The task's module, if it loads. */
  get(name: string): TaskModule | undefined {
    const state = this.#entries.get(name)?.state;
    return state?.kind === 'ready' ? state.module : undefined;
  }

  /** Like `get`, but it throws the reason if the module does not load. */
  find(name: string): TaskModule | undefined {
    const entry = this.#entries.get(name);
    if (entry?.state.kind !== 'broken') return this.get(name);
    throw new DiscoveryError(`${entry.found.file} does not load. ${entry.state.problem}`);
  }

  /** Those that load. */
  get modules(): TaskModule[] {
    return [...this.#entries.values()].flatMap(({ state }) => (state.kind === 'ready' ? state.module : []));
  }

  /** Of those, in order. */
  get names(): string[] {
    return this.modules.map(({ name }) => name).sort();
  }

  get reports(): TaskReport[] {
    return [...this.#entries.values()].map(({ found: { name, file }, state }) => ({
      name,
      file,
      policy: state.kind === 'ready' ? state.module.policy : null,
      problem: state.kind === 'broken' ? state.problem : null,
    }));
  }

  /** A module that loaded once has failed to load in a child. */
  reportUnloadable(module: TaskModule, problem: string): void {
    if (this.get(module.name) === module) this.#break(this.#entries.get(module.name) as Entry, problem);
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const { retry } of this.#entries.values()) clearTimeout(retry);
    await Promise.all([...this.#loaders].map((loader) => loader.close()));
    await Promise.all([this.#listings, this.#trustedTurns, this.#untrustedTurns].map((queue) => queue.onIdle()));
  }

  /** Trusted modules share their imports and their children, so a change to one outdates them all. */
  #outdatedAmong(names: string[], files: Map<string, TaskFile>): string[] {
    const changed = new Set([...this.#loaders].filter(({ sources }) => sources.changed));
    const differs = (name: string) => {
      const [entry, found] = [this.#entries.get(name), files.get(name)];
      if (!entry || !found) return true;
      return entry.found.file !== found.file || entry.found.problem !== found.problem || changed.has(entry.loader);
    };
    const isAnyTrusted = names.some((name) => !isUntrusted(name) && differs(name));
    return names.filter((name) => (isUntrusted(name) ? differs(name) : isAnyTrusted));
  }

  #newLoader(Kind: typeof TrustedLoader | typeof UntrustedLoader): Loader {
    return new Kind(join(this.#setup.reaper.scratch, `code-${this.#folders++}`), this.#settings, this.#setup);
  }

  async #tryAll(loader: Loader, entries: Entry[]): Promise<void> {
    const turns = loader instanceof TrustedLoader ? this.#trustedTurns : this.#untrustedTurns;
    this.#loaders.add(loader);
    const all = entries.map(({ found }) => found).filter(({ problem }) => !problem);
    await turns.addAll(entries.map((entry) => () => this.#try(entry, loader, all)));
    await loader.close();
  }

  async #try(entry: Entry, loader: Loader, all: TaskFile[]): Promise<void> {
    const { found } = entry;
    try {
      if (found.problem || !this.#isCurrent(entry)) throw new Error(found.problem);
      const module = await loader.load(found, all);
      if (!this.#isCurrent(entry)) return;
      if (entry.failures > 0) this.#setup.log.info({ task: found.name }, 'the module loads now');
      if (entry.failures > 0 && this.#sharesChangedFile(module)) return void this.refresh('changes').catch(() => {});
      entry.state = { kind: 'ready', module };
      this.#announce();
    } catch (error) {
      this.#break(entry, messageOf(error));
    }
  }

  #break(entry: Entry, problem: string): void {
    const { name, file } = entry.found;
    if (!this.#isCurrent(entry)) return;
    if (entry.state.kind !== 'broken' || entry.state.problem !== problem) {
      this.#setup.log.error({ task: name }, '%s does not load, so its jobs wait. %s', file, problem);
      entry.state = { kind: 'broken', problem };
      this.#announce();
    }
    if (entry.found.problem) return;
    const delay = Math.min(
      FIRST_RETRY * 2 ** entry.failures++,
      isUntrusted(name) ? LONGEST_UNTRUSTED_RETRY : LONGEST_RETRY,
    );
    this.#retryBy(entry, now() + delay);
  }

  #retryBy(entry: Entry, time: number): void {
    const wait = time - now();
    entry.retry = setTimeout(
      () => {
        if (wait > LONGEST_RETRY && !entry.loader.sources.changed) return this.#retryBy(entry, time);
        this.#retry(entry);
      },
      Math.min(wait, LONGEST_RETRY),
    );
  }

  /** One shared file can break every trusted module, so all that wait are compiled together. */
  #retry(due: Entry): void {
    const isTrusted = ({ found }: Entry) => !isUntrusted(found.name);
    const entries = isTrusted(due)
      ? [...this.#entries.values()].filter((entry) => entry.retry && isTrusted(entry))
      : [due];
    const loader = this.#newLoader(isTrusted(due) ? TrustedLoader : UntrustedLoader);
    for (const entry of entries) {
      clearTimeout(entry.retry);
      Object.assign(entry, { retry: undefined, loader });
    }
    void this.#tryAll(loader, entries).then(() => this.#sweep());
  }

  /** A child has one copy of each file. So a mended module cannot run beside one that has an older version of its imports. */
  #sharesChangedFile(mended: TaskModule): boolean {
    if (mended.sandbox) return false;
    const needed = filesOf([mended]);
    const trusted = [...this.#loaders].filter((loader) => loader instanceof TrustedLoader);
    return trusted.some(({ folder, sources }) => {
      const shared = [...filesOf(this.modules.filter((module) => module.folder === folder))].filter((file) =>
        needed.has(file),
      );
      return sources.changedAmong(shared);
    });
  }

  /** Removes the compiled files that nothing can need any more. */
  async #sweep(): Promise<void> {
    const users = [
      ...[...this.#entries.values()].map(({ loader }) => loader),
      ...(this.#listener.modulesInUse?.() ?? []),
    ];
    const needed = new Set(users.map(({ folder }) => folder));
    for (const loader of [...this.#loaders].filter(({ folder }) => !needed.has(folder))) {
      await loader.close();
      await removeFolder(loader.folder);
      this.#loaders.delete(loader);
    }
  }

  #isCurrent(entry: Entry): boolean {
    return !this.#closed && this.#entries.get(entry.found.name) === entry;
  }

  #announce(): void {
    this.version++;
    this.#listener.onChange?.();
  }
}

/** Of modules that one loader has made. */
function filesOf(modules: TaskModule[]): Set<string> {
  const folder = modules[0]?.folder;
  return reachableFrom(
    modules.map(({ entry }) => entry),
    folder ? readModules(folder) : {},
  );
}
