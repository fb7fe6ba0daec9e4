import { createHash, randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { orElse } from '../util/or-else.ts';
import { cacheFolder } from './cache-folder.ts';

const DAY = 86_400_000;
const KEPT_UNUSED = 30 * DAY;

/** Keeps the compiler's results across starts, by a hash of all that they depend on. Any failure is only a miss. */
export class Cache {
  readonly #folder = orElse(openFolder, undefined);
  readonly #version: string;
  #hasWritten = false;

  /** `version` names the code that makes the results. */
  constructor(version: string) {
    this.#version = hashOf(version);
  }

  get<T>(key: unknown[]): T | undefined {
    const file = this.#fileFor(key);
    return file && orElse(() => JSON.parse(readFileSync(file, 'utf8')), undefined);
  }

  set<T>(key: unknown[], value: T): T {
    const file = this.#fileFor(key);
    if (!file) return value;
    const draft = `${file}.${randomUUID()}`;
    try {
      writeFileSync(draft, JSON.stringify(value), { mode: 0o600 });
      renameSync(draft, file);
      if (!this.#hasWritten) pruneDaily(this.#folder as string);
    } catch {
      orElse(() => rmSync(draft), undefined);
    }
    this.#hasWritten = true;
    return value;
  }

  #fileFor(key: unknown[]): string | undefined {
    return this.#folder && join(this.#folder, hashOf(JSON.stringify([this.#version, key])));
  }
}

function hashOf(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

/** What is in it gets run, so a folder that another user could write to is not used. */
function openFolder(): string | undefined {
  const folder = cacheFolder();
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const { uid, mode } = statSync(folder);
  return !process.geteuid || (uid === process.geteuid() && (mode & 0o022) === 0) ? folder : undefined;
}

function pruneDaily(folder: string): void {
  const marker = join(folder, 'pruned');
  if (Date.now() - (statSync(marker, { throwIfNoEntry: false })?.mtimeMs ?? 0) < DAY) return;
  writeFileSync(marker, '');
  for (const name of readdirSync(folder)) {
    const { atimeMs, mtimeMs } = statSync(join(folder, name));
    if (Date.now() - Math.max(atimeMs, mtimeMs) > KEPT_UNUSED) rmSync(join(folder, name));
  }
}
