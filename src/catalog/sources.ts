import { lstatSync } from 'node:fs';
import { orElse } from '../job/or-else.ts';

/** The files that some modules were made from, as they were then. */
export class Sources {
  readonly #fingerprints = new Map<string, string>();

  /** Call it before reading the file, so that no change can slip in between. */
  add(file: string): void {
    if (!this.#fingerprints.has(file)) this.#fingerprints.set(file, fingerprintOf(file));
  }

  get changed(): boolean {
    return [...this.#fingerprints].some(([file, fingerprint]) => fingerprintOf(file) !== fingerprint);
  }
}

function fingerprintOf(file: string): string {
  return orElse(() => {
    const { ino, size, ctimeMs } = lstatSync(file);
    return `${ino} ${size} ${ctimeMs}`;
  }, 'missing');
}
