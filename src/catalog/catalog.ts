import { join } from 'node:path';
import PQueue from 'p-queue';
import { DiscoveryError, messageOf } from '../job/errors/classes.ts';
import { type GrantSource, isUntrusted } from '../job/options/grants.ts';
import type { TaskReport } from '../job/rules/policy.ts';
import { reachableFrom, readModules } from '../loader/build.ts';
import { checkRelease, throughLink } from '../pool/process/release.ts';
import { removeFolder } from '../pool/process/remove-folder.ts';
import type { ChildSetup, TaskModule } from '../pool/types.ts';
import { now } from '../util/clock.ts';
import { listTasks, type TaskFile } from './discover.ts';
import type { CatalogSettings, Loader } from './loader.ts';
import { TrustedLoader } from './trusted.ts';
import { warnOfUnmatched } from './untrusted/granted.ts';
import { UntrustedLoader } from './untrusted/loader.ts';

const CONCURRENT_LOADS = 4;
const FIRST_RETRY_DELAY = 500;
const MAX_RETRY_DELAY = 5000;
/**
 * The longest delay between retries of an untrusted module whose files have not changed. Loading it may cost as much as
 * a job.
 */
const MAX_UNTRUSTED_RETRY_DELAY = 300_000;

export interface CatalogListener {
  onChange(): void;
  /** The modules of these tasks are being reloaded, or have been removed. */
  onOutdated(names: string[]): void;
  /** The modules of the jobs that have not ended. */
  modulesInUse(): TaskModule[];
}

interface Entry {
  found: TaskFile;
  loader: Loader;
  state: { kind: 'loading' } | { kind: 'ready'; module: TaskModule } | { kind: 'broken'; problem: string };
  failures: number;
  retry?: NodeJS.Timeout;
}

/** A worker's tasks, and whether each one's module loads. A broken module is retried until it is fixed. */
export class Catalog {
  /** Goes up with every change. */
  version = 0;
  readonly #grantSource: GrantSource | undefined;
  #settings: CatalogSettings;
  readonly #setup: ChildSetup;
  readonly #listener: Partial<CatalogListener>;
  readonly #entries = new Map<string, Entry>();
  readonly #loaders = new Set<Loader>();
  /** Separate queues, so that untrusted modules that hang cannot hold up trusted ones. */
  readonly #trustedLoads = new PQueue({ concurrency: CONCURRENT_LOADS });
  readonly #untrustedLoads = new PQueue({ concurrency: CONCURRENT_LOADS });
  readonly #listings = new PQueue({ concurrency: 1 });
  #folders = 0;
  #closed = false;

  constructor(settings: CatalogSettings, setup: ChildSetup, listener: Partial<CatalogListener> = {}) {
    this.#settings = { ...settings, runners: throughLink(settings.runners), root: throughLink(settings.root) };
    this.#grantSource = settings.sandbox.source;
    this.#setup = setup;
    this.#listener = listener;
  }

  /** Resolves when each module has been tried once. A task is available as soon as its own module has loaded. */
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
    await Promise.all([
      this.#loadEntries(trusted, shared),
      ...own.map((entry) => this.#loadEntries(entry.loader, [entry])),
    ]);
  }

  /**
   * Reloads the modules that have changed, or all of them. `loaded` resolves when that is done. Returns undefined if
   * there is nothing to reload.
   */
  refresh(scope: 'changes' | 'everything'): Promise<{ loaded: Promise<void> } | undefined> {
    return this.#listings.add(async () => {
      checkRelease();
      const files = new Map((await listTasks(this.#settings.runners)).map((found) => [found.name, found]));
      const names = [...new Set([...files.keys(), ...this.#entries.keys()])];
      const hasNewGrants = names.some(isUntrusted) && (scope === 'everything' || this.#grantSource?.changed);
      if (hasNewGrants) await this.#readGrants([...files.keys()]);
      // Trusted modules depend on the grants too, since they may not import from a folder that a sandbox can write.
      const outdated = scope === 'everything' || hasNewGrants ? names : this.#outdatedAmong(names, files);
      if (outdated.length === 0 || this.#closed) return undefined;
      for (const name of outdated) {
        clearTimeout(this.#entries.get(name)?.retry);
        this.#entries.delete(name);
      }
      const loaded = this.load(outdated.flatMap((name) => files.get(name) ?? []));
      this.#listener.onOutdated?.(outdated);
      this.#notifyChange();
      return { loaded: Promise.all([loaded, this.#removeUnusedBuilds()]).then(() => {}) };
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

  /** The modules that have loaded. */
  get modules(): TaskModule[] {
    return [...this.#entries.values()].flatMap(({ state }) => (state.kind === 'ready' ? state.module : []));
  }

  /** The names of the tasks whose modules have loaded, sorted. */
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
    if (this.get(module.name) === module) this.#markBroken(this.#entries.get(module.name) as Entry, problem);
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const { retry } of this.#entries.values()) clearTimeout(retry);
    await Promise.all([...this.#loaders].map((loader) => loader.close()));
    await Promise.all([this.#listings, this.#trustedLoads, this.#untrustedLoads].map((queue) => queue.onIdle()));
  }

  async #readGrants(names: string[]): Promise<void> {
    if (!this.#grantSource) return;
    try {
      const sandbox = await this.#grantSource.read();
      this.#settings = { ...this.#settings, sandbox, grantsProblem: undefined };
      warnOfUnmatched(names, sandbox, this.#setup.log);
    } catch (error) {
      this.#settings = { ...this.#settings, grantsProblem: messageOf(error) };
    }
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

  async #loadEntries(loader: Loader, entries: Entry[]): Promise<void> {
    const loads = loader instanceof TrustedLoader ? this.#trustedLoads : this.#untrustedLoads;
    this.#loaders.add(loader);
    const all = entries.map(({ found }) => found).filter(({ problem }) => !problem);
    await loads.addAll(entries.map((entry) => () => this.#loadEntry(entry, loader, all)));
    await loader.close();
  }

  async #loadEntry(entry: Entry, loader: Loader, all: TaskFile[]): Promise<void> {
    const { found } = entry;
    try {
      if (found.problem || !this.#isCurrent(entry)) throw new Error(found.problem);
      const module = await loader.load(found, all);
      if (!this.#isCurrent(entry)) return;
      if (entry.failures > 0) this.#setup.log.info({ task: found.name }, 'the module loads now');
      if (entry.failures > 0 && this.#sharesChangedFile(module)) return void this.refresh('changes').catch(() => {});
      entry.state = { kind: 'ready', module };
      this.#notifyChange();
    } catch (error) {
      this.#markBroken(entry, messageOf(error));
    }
  }

  #markBroken(entry: Entry, problem: string): void {
    const { name, file } = entry.found;
    if (!this.#isCurrent(entry)) return;
    if (entry.state.kind !== 'broken' || entry.state.problem !== problem) {
      this.#setup.log.error({ task: name }, '%s does not load, so its jobs wait. %s', file, problem);
      entry.state = { kind: 'broken', problem };
      this.#notifyChange();
    }
    if (entry.found.problem) return;
    const delay = Math.min(
      FIRST_RETRY_DELAY * 2 ** entry.failures++,
      isUntrusted(name) ? MAX_UNTRUSTED_RETRY_DELAY : MAX_RETRY_DELAY,
    );
    this.#retryBy(entry, now() + delay);
  }

  #retryBy(entry: Entry, time: number): void {
    const wait = time - now();
    entry.retry = setTimeout(
      () => {
        if (wait > MAX_RETRY_DELAY && !entry.loader.sources.changed) return this.#retryBy(entry, time);
        this.#retry(entry);
      },
      Math.min(wait, MAX_RETRY_DELAY),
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
    void this.#loadEntries(loader, entries).then(() => this.#removeUnusedBuilds());
  }

  /**
   * Whether a fixed module imports a file that has changed since other modules loaded it. A child holds one copy of
   * each file, so those modules must then be reloaded too.
   */
  #sharesChangedFile(fixed: TaskModule): boolean {
    if (fixed.sandbox) return false;
    const needed = filesOf([fixed]);
    const trusted = [...this.#loaders].filter((loader) => loader instanceof TrustedLoader);
    return trusted.some(({ folder, sources }) => {
      const shared = [...filesOf(this.modules.filter((module) => module.folder === folder))].filter((file) =>
        needed.has(file),
      );
      return sources.changedAmong(shared);
    });
  }

  /** Removes the compiled files that nothing can need any more. */
  async #removeUnusedBuilds(): Promise<void> {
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

  #notifyChange(): void {
    this.version++;
    this.#listener.onChange?.();
  }
}

/** Every file that these modules import. They must all come from the same loader. */
function filesOf(modules: TaskModule[]): Set<string> {
  const folder = modules[0]?.folder;
  return reachableFrom(
    modules.map(({ entry }) => entry),
    folder ? readModules(folder) : {},
  );
}
