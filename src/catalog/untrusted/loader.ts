import { symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { dir as findFolder } from 'empathic/find';
import type { ModuleRef } from '../../child/protocol.ts';
import { confine, sandboxLimits } from '../../job/confine.ts';
import { TaskException } from '../../job/exception.ts';
import { NO_TASK } from '../../job/policy.ts';
import { CONFIG_FILES } from '../../job/project-files.ts';
import { MB } from '../../job/size.ts';
import { errand } from '../../pool/errand.ts';
import { realPath } from '../../pool/paths.ts';
import type { Mount, Sandbox } from '../../pool/sandbox/sandbox.ts';
import { findSystem } from '../../pool/sandbox/system.ts';
import { SingleUseChild } from '../../pool/single-use.ts';
import { type ChildSetup, silenced, type TaskModule } from '../../pool/work.ts';
import type { TaskFile } from '../discover.ts';
import type { CatalogSettings, Loader } from '../loader.ts';
import { Sources } from '../sources.ts';
import { dependencyMounts } from './dependencies.ts';
import { grantFor, withGrant } from './granted.ts';
import { hideProject, isReadableByAll, manifestStandIn, type Unit, unitOf } from './view.ts';

const COMPILE_TASK = new URL('compile-task.js', import.meta.url);
const COMPILED = '/compiled';
const TYPESCRIPT = /(?<!\.d)\.([cm]?ts|[tj]sx)$/i;
/** The compiler starts a few threads for each core. */
const COMPILER_LIMITS = { maxProcesses: 1024, maxMemory: 1024 * MB };

/** Loads one untrusted module. The worker never opens its files: it is compiled in one sandbox, and described in another. */
export class UntrustedLoader implements Loader {
  readonly folder: string;
  readonly sources = new Sources();
  readonly #settings: CatalogSettings;
  readonly #setup: ChildSetup;
  #child: SingleUseChild | undefined;
  #closed = false;

  constructor(folder: string, settings: CatalogSettings, setup: ChildSetup) {
    this.folder = folder;
    this.#settings = settings;
    this.#setup = setup;
  }

  async load({ name, file }: TaskFile): Promise<TaskModule> {
    const { root, defaults, sandbox: grants } = this.#settings;
    const unit = await unitOf(this.#settings.runners, file);
    for (const path of unit.paths) this.sources.add(path);
    const runners = realPath(this.#settings.runners);
    const system = findSystem();
    const dependencies = dependencyMounts(runners);
    const standIn = manifestStandIn(runners, this.#setup.reaper.scratch, dependencies);
    const mounts = [...hideProject(system, realPath(root), runners), ...dependencies, ...standIn, unit.mount];
    const grant = grantFor(name, grants);
    const own = [this.#setup.reaper.scratch, ...CONFIG_FILES.map((config) => realPath(join(root, config)))];
    const code = [runners, ...own, ...originsOf([...dependencies, unit.mount])];
    const granted = withGrant({ system, mounts, actsAsOwner: false }, grant, root, code);

    const { entry, compiled } = await this.#compile(unit, granted);
    if (compiled) granted.mounts.push({ kind: 'read', from: this.folder, at: COMPILED });
    granted.actsAsOwner ||= ![...unit.paths, ...originsOf(granted.mounts)].every(isReadableByAll);
    const limits = sandboxLimits(defaults, grant);
    const module = { name, entry, compiled, folder: this.folder, sandbox: granted, policy: { ...NO_TASK, ...limits } };
    const child = this.#start(module);
    const description = await child.described;
    child.kill();
    if ('problem' in description) throw new Error(withHint(description.problem));
    const { policy, ignored } = confine(limits, description.settings);
    if (ignored.length > 0)
      this.#setup.log.warn(
        { task: name },
        '%s cannot loosen its own limits, so these are ignored: %s',
        file,
        ignored.join(', '),
      );
    return { ...module, policy };
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#child?.kill();
    await this.#child?.gone;
  }

  async #compile({ entry, paths }: Unit, granted: Sandbox): Promise<ModuleRef> {
    if (!paths.some((path) => TYPESCRIPT.test(path))) return { entry, compiled: false };
    const { maxProcesses, maxMemory } = COMPILER_LIMITS;
    const output = { at: COMPILED, to: this.folder };
    const sandbox = { ...granted, actsAsOwner: true, network: false, env: {}, maxProcesses, output };
    const job = errand(COMPILE_TASK, entry, { maxMemory, timeout: this.#setup.loadTimeout }, sandbox);
    const { ending, problem } = await this.#start(job.module).run(job, undefined, this.folder);
    if (ending.kind === 'failed') throw new Error(withHint(String(new TaskException(ending.failure.error))));
    if (ending.kind !== 'completed') throw new Error(problem);
    const packages = findFolder('node_modules', { cwd: dirname(entry) });
    // For an import whose package name is computed.
    if (packages) symlinkSync(packages, join(this.folder, 'node_modules'));
    return JSON.parse(ending.result);
  }

  #start(module: TaskModule): SingleUseChild {
    if (this.#closed) throw new Error('Its loading was called off');
    this.#child = new SingleUseChild(module, silenced(this.#setup));
    return this.#child;
  }
}

function withHint(problem: string): string {
  const isMissing = /Could not resolve|Cannot find module/.test(problem);
  return isMissing
    ? `${problem}\nIn its sandbox it sees only its own file or folder under untrusted/, and packages`
    : problem;
}

function originsOf(mounts: Mount[]): string[] {
  return mounts.flatMap((mount) => ('from' in mount ? mount.from : []));
}
