import { NO_TASK, type Policy } from '../job/policy.ts';
import type { Sandbox } from './sandbox/sandbox.ts';
import type { Work } from './work.ts';

/** A job of one of this package's own modules, for a `SingleUseChild`. No database knows of it. */
export function errand(entry: string, payload: unknown, limits: Partial<Policy>, sandbox?: Sandbox): Work {
  const policy = { ...NO_TASK, ...limits, fresh: true };
  const module = { name: 'errand', entry, policy, sandbox };
  return { id: '1', token: 1, task: module.name, attempt: 1, module, policy, payload: JSON.stringify(payload) };
}
