import { fingerprintOf } from '../compiler/fingerprint.ts';
import { listBuilds, readBuild } from '../loader/build.ts';
import { orElse } from '../util/or-else.ts';

/** The files that some modules were made from, as they were then. */
export class Sources {
  readonly #fingerprints = new Map<string, string>();
  readonly #folder: string | undefined;
  readonly #builds = new Set<string>();

  /** The sources of the builds in `folder` count too, those that children add later included. */
  constructor(folder?: string) {
    this.#folder = folder;
  }

  /** Call it before reading the file, so that no change can slip in between. */
  add(file: string, fingerprint = fingerprintOf(file)): void {
    if (!this.#fingerprints.has(file)) this.#fingerprints.set(file, fingerprint);
  }

  get files(): string[] {
    return [...this.#fingerprints.keys()];
  }

  get changed(): boolean {
    return this.changedAmong(this.#fingerprints.keys());
  }

  changedAmong(files: Iterable<string>): boolean {
    this.#readBuilds();
    for (const file of files) {
      const before = this.#fingerprints.get(file);
      if (before !== undefined && fingerprintOf(file) !== before) return true;
    }
    return false;
  }

  #readBuilds(): void {
    const folder = this.#folder;
    for (const name of folder ? orElse(() => listBuilds(folder), []) : []) {
      if (this.#builds.has(name)) continue;
      this.#builds.add(name);
      const sources = orElse(() => readBuild(folder as string, name).sources, {});
      for (const [file, fingerprint] of Object.entries(sources)) this.add(file, fingerprint);
    }
  }
}
