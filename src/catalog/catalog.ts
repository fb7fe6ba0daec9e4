import PQueue from 'p-queue';
import { messageOf } from '../job/errors.ts';
import type { TaskReport } from '../job/policy.ts';
import { type PolicyDefaults, taskPolicy } from '../job/policy.ts';
import { removeFolder } from '../pool/folders.ts';
import { Inspector } from '../pool/inspector.ts';
import type { ChildSetup, TaskModule } from '../pool/work.ts';
import { Compiler } from './compiler.ts';
import { isUntrusted, type TaskFile, UNTRUSTED } from './discover.ts';

const INSPECTORS = 4;
const FIRST_RETRY = 500;
const LONGEST_RETRY = 5000;

interface Entry extends TaskFile {
  state: { kind: 'loading' } | { kind: 'ready'; module: TaskModule } | { kind: 'broken'; problem: string };
  failures: number;
  retry?: NodeJS.Timeout;
}

/** The tasks that a worker has, and which of them load. A broken one is tried again until it is mended. */
export class Catalog {
  /** Goes up with every change. */
  version = 0;
  readonly #entries: Map<string, Entry>;
  readonly #setup: ChildSetup;
  readonly #defaults: PolicyDefaults;
  readonly #onChange: () => void;
  readonly #loading = new PQueue({ concurrency: INSPECTORS });
  readonly #inspectors = new Set<Inspector>();
  readonly #spare: Inspector[] = [];
  #closed = false;

  constructor(files: TaskFile[], defaults: PolicyDefaults, setup: ChildSetup, onChange = () => {}) {
    this.#entries = new Map(files.map((file) => [file.name, { ...file, state: { kind: 'loading' }, failures: 0 }]));
    this.#defaults = defaults;
    this.#setup = setup;
    this.#onChange = onChange;
    // A process that has seen a module's old code must not judge its new code.
    this.#loading.on('idle', () => {
      for (const inspector of this.#spare.splice(0)) void this.#dismiss(inspector);
    });
  }

  /** Resolves when each module has been tried once. Each task is available as soon as its own has loaded. */
  async load(): Promise<void> {
    const compiler = new Compiler(this.#setup.reaper.scratch);
    await this.#loading.addAll([...this.#entries.values()].map((entry) => () => this.#try(entry, compiler)));
  }

  has(name: string): boolean {
    return this.#entries.has(name);
  }

  /** The task's module, if it loads. */
  get(name: string): TaskModule | undefined {
    const state = this.#entries.get(name)?.state;
    return state?.kind === 'ready' ? state.module : undefined;
  }

  get reports(): TaskReport[] {
    return [...this.#entries.values()].map(({ name, file, state }) => ({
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
    await Promise.all([...this.#inspectors].map((inspector) => this.#dismiss(inspector)));
    await this.#loading.onIdle();
  }

  async #try(entry: Entry, compiler: Compiler): Promise<void> {
    const { name, file } = entry;
    if (isUntrusted(name)) return this.#break(entry, UNTRUSTED);
    try {
      const ref = await compiler.compile(file);
      if (this.#closed) return;
      const inspector = this.#hire();
      const found = await inspector.inspect(ref);
      if (inspector.usable) this.#spare.push(inspector);
      else await this.#dismiss(inspector);
      if ('problem' in found) return this.#break(entry, found.problem);
      if (entry.failures > 0) this.#setup.log.info({ task: name }, 'the module loads now');
      this.#set(entry, { kind: 'ready', module: { name, ...ref, policy: taskPolicy(this.#defaults, found.settings) } });
    } catch (error) {
      this.#break(entry, messageOf(error));
    }
  }

  #break(entry: Entry, problem: string): void {
    if (this.#closed) return;
    if (entry.state.kind !== 'broken' || entry.state.problem !== problem) {
      this.#setup.log.error({ task: entry.name }, '%s does not load, so its jobs wait. %s', entry.file, problem);
      this.#set(entry, { kind: 'broken', problem });
    }
    if (problem === UNTRUSTED) return;
    const retry = async () => {
      const compiler = new Compiler(this.#setup.reaper.scratch);
      await this.#try(entry, compiler);
      if (entry.state.kind !== 'ready') await removeFolder(compiler.folder);
    };
    entry.retry = setTimeout(
      () => this.#loading.add(retry),
      Math.min(FIRST_RETRY * 2 ** entry.failures++, LONGEST_RETRY),
    );
  }

  #set(entry: Entry, state: Entry['state']): void {
    entry.state = state;
    this.version++;
    this.#onChange();
  }

  #hire(): Inspector {
    for (let spare = this.#spare.pop(); spare; spare = this.#spare.pop()) {
      if (spare.usable) return spare;
      void this.#dismiss(spare);
    }
    const inspector = new Inspector(this.#setup);
    this.#inspectors.add(inspector);
    return inspector;
  }

  async #dismiss(inspector: Inspector): Promise<void> {
    await inspector.close();
    this.#inspectors.delete(inspector);
  }
}
