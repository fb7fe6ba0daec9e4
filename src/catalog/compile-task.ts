// The compiler as a task. It runs in a child, since it blocks its thread. For an untrusted module that child is a
// sandbox, since even resolving the module's imports would read whatever files they name.
import { mkdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { CompiledEntry } from '../compiler/compiler.ts';
import type { CompileOrder } from './compile.ts';

const { Compiler, writeBuild }: typeof import('../compiler/index.ts') = createRequire(import.meta.url)(
  '../compiler/bundle.cjs',
);

export default function compile({ files, forbidden, folder }: CompileOrder): CompiledEntry[] {
  const { build, entries } = new Compiler().compile(files, { forbidden });
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  // This name sorts before those of the builds that children add later.
  writeBuild(folder, '0', build);
  return entries;
}
