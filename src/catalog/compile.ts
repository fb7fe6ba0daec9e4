import type { CompiledEntry } from '../compiler/compiler.ts';
import { TaskException } from '../job/errors/exception.ts';
import { MB } from '../job/options/size.ts';
import { ownFile } from '../pool/process/release.ts';
import type { Sandbox } from '../pool/sandbox/sandbox.ts';
import type { SingleUseChild } from '../pool/single-use/child.ts';
import { internalJob } from '../pool/single-use/child.ts';
import type { TaskModule } from '../pool/types.ts';

export interface CompileOrder {
  files: string[];
  /** No code may come from these folders. */
  forbidden: string[];
  /** Where the build goes, as the compiler sees that. */
  folder: string;
}

/** A large project's first build may take far longer than any of its modules takes to load. */
const TRUSTED_LIMITS = { timeout: 600_000 };

/**
 * Compiles in a child that `start` makes. For an untrusted module, give its `sandbox` and the `timeout` for loading it:
 * the build is then copied out to the sandbox's output.
 */
export async function compile(
  order: CompileOrder,
  start: (module: TaskModule) => SingleUseChild,
  untrusted?: { sandbox: Sandbox; timeout: number },
): Promise<CompiledEntry[]> {
  const limits = untrusted ? { timeout: untrusted.timeout, maxMemory: 1024 * MB } : TRUSTED_LIMITS;
  const job = internalJob(ownFile('catalog/compile-task.js'), order, limits, untrusted?.sandbox);
  const { ending, problem } = await start(job.module).run(job, undefined, untrusted?.sandbox.output?.to);
  if (ending.kind === 'completed') return JSON.parse(ending.result);
  throw new Error(ending.kind === 'failed' ? String(new TaskException(ending.failure.error)) : problem);
}
