import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { ModuleRef } from '../../child/protocol.ts';
import { cacheFolder } from '../../compiler/cache-folder.ts';
import { messageOf } from '../../job/errors/classes.ts';
import { NO_TASK } from '../../job/rules/policy.ts';
import { sandboxLimits, sandboxPolicy } from '../../job/rules/sandbox-policy.ts';
import { needsCompiling } from '../../loader/paths.ts';
import type { Mount, Sandbox } from '../../pool/sandbox/sandbox.ts';
import { findSystem, remedyFor } from '../../pool/sandbox/system.ts';
import { SingleUseChild } from '../../pool/single-use/child.ts';
import { type ChildSetup, silenced, type TaskModule } from '../../pool/types.ts';
import { orElse } from '../../util/or-else.ts';
import { realPath } from '../../util/paths.ts';
import { CONFIG_FILES } from '../../util/project-files.ts';
import { compile } from '../compile.ts';
import type { TaskFile } from '../discover.ts';
import type { CatalogSettings, Loader } from '../loader.ts';
import { Sources } from '../sources.ts';
import { dependencyMounts } from './dependencies.ts';
import { grantFor, withGrant } from './granted.ts';
import { packageFoldersOf, packageMounts } from './packages.ts';
import { hidePrivateFiles } from './private-files.ts';
import { hideProject, isReadableByAll, stubManifest, type Unit, unitOf } from './project-mounts.ts';

const COMPILED = '/compiled';
/** The compiler starts a few threads for each core. */
const COMPILER_THREADS = 1024;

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

  load(found: TaskFile): Promise<TaskModule> {
    return this.#load(found).catch((error) => Promise.reject(new Error(withHint(messageOf(error)))));
  }

  async #load({ name, file }: TaskFile): Promise<TaskModule> {
    const { root, defaults, sandbox: grants, grantsProblem } = this.#settings;
    if (grantsProblem) throw new Error(`Its grants could not be read. ${grantsProblem}`);
    const unit = await unitOf(this.#settings.runners, file);
    for (const path of unit.paths) this.sources.add(path);
    const runners = realPath(this.#settings.runners);
    const system = findSystem();
    const grant = grantFor(name, grants);
    const dependencies = dependencyMounts(runners);
    const visible = grant.packages ? packageMounts(grant.packages, runners) : dependencies;
    const stub = stubManifest(runners, this.#setup.reaper.scratch, visible);
    const mounts = [...hideProject(system, realPath(root), runners), ...visible, ...stub, unit.mount];
    const own = [this.#setup.reaper.scratch, ...CONFIG_FILES.map((config) => realPath(join(root, config)))];
    const code = [
      runners,
      ...own,
      ...orElse(() => [realPath(cacheFolder())], []),
      ...sourcesOf([...dependencies, ...visible, unit.mount]),
    ];
    const granted = withGrant(
      { system, mounts, actsAsOwner: false, packageFolders: packageFoldersOf(runners) },
      grant,
      root,
      code,
    );
    // The compiled files will be as readable as any other that the worker makes.
    const probe = join(this.#setup.reaper.scratch, 'umask');
    mkdirSync(probe, { recursive: true });
    granted.actsAsOwner ||= ![probe, ...unit.paths, ...sourcesOf(mounts)].every(isReadableByAll);
    if (granted.actsAsOwner && system.setpriv) granted.mounts.push(...(await hidePrivateFiles(system, visible)));

    const { entry, build } = await this.#compile(unit, granted);
    if (build) granted.mounts.push({ kind: 'read', from: this.folder, at: COMPILED });
    const limits = sandboxLimits(defaults, grant);
    const module = { name, entry, build, folder: this.folder, sandbox: granted, policy: { ...NO_TASK, ...limits } };
    // Only a pool has a proxy, so the module is described without an allowed network.
    const child = this.#start({ ...module, sandbox: { ...granted, network: granted.network === true } });
    const description = await child.described;
    child.kill();
    if ('problem' in description) throw new Error(description.problem);
    const { policy, ignored } = sandboxPolicy(limits, description.settings);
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

  /** Compiles every TypeScript file of the unit, since a dynamic import with a computed name may load any of them. */
  async #compile({ entry, mount, paths }: Unit, granted: Sandbox): Promise<ModuleRef> {
    const others = paths.filter((path) => needsCompiling(path) && !/\.d\.\w+$/i.test(path));
    if (others.length === 0) return { entry };
    const files = [entry, ...others.map((path) => mount.at + path.slice(mount.from.length))];
    const output = { at: COMPILED, to: this.folder };
    const sandbox = { ...granted, reuse: false, network: false, env: {}, maxProcesses: COMPILER_THREADS, output };
    const limits = { sandbox, timeout: this.#setup.loadTimeout };
    const [compiled] = await compile(
      { files, forbidden: [], folder: COMPILED },
      (module) => this.#start(module),
      limits,
    );
    if (compiled?.problem) throw new Error(compiled.problem);
    return { entry, build: COMPILED };
  }

  #start(module: TaskModule): SingleUseChild {
    if (this.#closed) throw new Error('Its loading was called off');
    this.#child = new SingleUseChild(module, silenced(this.#setup));
    return this.#child;
  }
}

function withHint(problem: string): string {
  const hint = /Cannot find (module|package)/.test(problem)
    ? 'In its sandbox it sees only its own file or folder under untrusted/, and the packages that it is granted'
    : remedyFor(problem);
  return hint ? `${problem.trimEnd()}\n${hint}` : problem;
}

function sourcesOf(mounts: Mount[]): string[] {
  return mounts.flatMap((mount) => ('from' in mount ? mount.from : []));
}
