// Options for tests that not every machine can run.
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

export const needsServer = { skip: process.env.TEST_EMBEDDED !== undefined && 'needs a Postgres server' };
export const needsLinux = { skip: process.platform !== 'linux' && 'needs Linux' };

export function findProgram(name: string): string | undefined {
  return [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin']
    .map((folder) => join(folder, name))
    .find(existsSync);
}

export function needsProgram(...names: string[]) {
  return { skip: !names.every(findProgram) && `needs ${names.join(' and ')}` };
}
