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
}

/** Turns files, as they are at one time, into modules. */
export interface Loader {
  /** For what it compiles. */
  readonly folder: string;
  readonly sources: Sources;
  /** Rejects with why the module does not load. `all` are the files that it will be asked for, which compile together. */
  load(file: TaskFile, all: TaskFile[]): Promise<TaskModule>;
  /** Ends its processes, and starts no more. Its modules stay usable. */
  close(): Promise<void>;
}
