// What this process may use of the machine, which in a container is less than the machine has.
import { readFileSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';
import { join } from 'node:path';
import { orElse } from './or-else.ts';

/** In bytes. */
export function usableMemory(): number {
  return Math.min(process.constrainedMemory() || Infinity, totalmem());
}

/** A container's quota counts, rounded up. Node 20 overlooks it, and gives the cores of the whole host. */
export function usableCores(root = '/'): number {
  return Math.min(availableParallelism(), Math.ceil(cpuQuota(root)));
}

/** In cores: the least that this process's control group, or any above it, is allowed. */
export function cpuQuota(root: string): number {
  const read = (...path: string[]) => orElse(() => readFileSync(join(root, ...path), 'utf8'), '');
  const quotas = read('proc/self/cgroup')
    .split('\n')
    .flatMap((line) => {
      const [, controllers, group = ''] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
      const names = group.split('/');
      // In a container, the top of the mounted tree can be the group itself, whatever its path on the host.
      return names.map((_, depth) => {
        const folder = join('sys/fs/cgroup', controllers ?? '', ...names.slice(0, depth + 1));
        const [quota, period] =
          controllers === ''
            ? read(folder, 'cpu.max').split(' ')
            : [read(folder, 'cpu.cfs_quota_us'), read(folder, 'cpu.cfs_period_us')];
        return Number(quota) / Number(period);
      });
    });
  return Math.min(...quotas.filter((quota) => quota > 0));
}
