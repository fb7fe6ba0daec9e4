import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';

/** Version 0.1.0. */
const COMMIT = 'b68fc71';

/** Builds the first release from this repository's history, with its own locked dependencies. Gives its folder. */
export async function buildRelease(scratch: string): Promise<string> {
  const folder = join(scratch, COMMIT);
  mkdirSync(folder);
  await execa('git', ['archive', '--output', `${folder}.tar`, COMMIT], { cwd: join(import.meta.dirname, '..') });
  await execa('tar', ['-xf', `${folder}.tar`], { cwd: folder });
  // Its `prepare` script builds it.
  await execa('npm', ['ci', '--include=dev', '--no-audit', '--no-fund'], { cwd: folder });
  // Its benchmark imports it by name.
  symlinkSync(folder, join(folder, 'node_modules/pg-runner'));
  return folder;
}
