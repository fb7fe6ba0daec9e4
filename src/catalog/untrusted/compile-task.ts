// Runs in a sandbox, since even resolving an untrusted module's imports would read whatever files they name.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import type { ModuleRef } from '../../child/protocol.ts';
import type { TaskContext } from '../../job/task.ts';
import { Compiler } from '../compiler.ts';

export default async function compile(file: string, { outputDir }: TaskContext): Promise<ModuleRef> {
  const module = await new Compiler(outputDir).compile(file);
  // No link leaves a sandbox.
  rmSync(join(outputDir, 'node_modules'), { force: true });
  return module;
}
