import type { Grants } from '../job/options/grants.ts';
import type { PolicyDefaults } from '../job/rules/policy.ts';
import type { TaskModule } from '../pool/types.ts';
import type { TaskFile } from './discover.ts';
import type { Sources } from './sources.ts';

export interface CatalogSettings {
  runners: string;
  /** The project's folder. */
  root: string;
  defaults: PolicyDefaults;
  sandbox: Grants;
  /** Why the grants could not be read again. No untrusted module loads meanwhile. */
  grantsProblem?: string;
}

/** Loads task modules from one snapshot of their files. A reload uses a new loader. */
export interface Loader {
  /** The folder for the compiled output. */
  readonly folder: string;
  readonly sources: Sources;
  /**
   * Rejects with the reason if the module does not load. `all` is every file that this loader will load; they are
   * compiled together.
   */
  load(file: TaskFile, all: TaskFile[]): Promise<TaskModule>;
  /** Kills the loader's processes and starts no more. The modules that it has loaded stay usable. */
  close(): Promise<void>;
}
