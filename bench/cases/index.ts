import type { ContenderName } from '../contenders/index.ts';
import { childMemory, workerMemory } from './memory.ts';
import { drain, enqueue, latency } from './speed.ts';

export const CASES = {
  drain: { run: drain, unit: 'jobs/s' },
  enqueue: { run: enqueue, unit: 'jobs/s' },
  latency: { run: latency, unit: 'ms' },
  'worker memory': { run: workerMemory, unit: 'MB' },
  'child memory': { run: childMemory, unit: 'MB' },
};

export interface Measurement {
  case: keyof typeof CASES;
  contender: ContenderName;
  jobs: number;
}
