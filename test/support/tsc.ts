import { join } from 'node:path';
import { execa } from 'execa';
import { ROOT } from './project.ts';

const OPTIONS = [
  '--noEmit',
  '--strict',
  '--target',
  'es2022',
  '--typeRoots',
  join(ROOT, 'node_modules/@types'),
  '--types',
  'node',
];

/** What the compiler has to say of these files, libraries' declarations included. */
export async function tsc(cwd: string, files: string[], module = ['--module', 'nodenext']): Promise<string> {
  const { all } = await execa(join(ROOT, 'node_modules/.bin/tsc'), [...OPTIONS, ...module, ...files], {
    cwd,
    reject: false,
    all: true,
  });
  return all;
}
