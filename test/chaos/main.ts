// `npm run chaos -- --seed 1 --jobs 100000 --faults 500`
import { Command } from 'commander';
import { integer } from '../../dist/job/options/check.js';
import { runChaos } from './harness.ts';
import { runSchedulingChaos } from './scheduling.ts';

const count = (name: string) => (text: string) => integer(1, 2 ** 31 - 1)(Number(text), name);
const plan = new Command('chaos')
  .option('--seed <n>', 'fixes the jobs and the faults', count('--seed'), 1)
  .option('--jobs <n>', 'how many to add', count('--jobs'), 10_000)
  .option('--faults <n>', 'how many to inflict', count('--faults'), 50)
  .parse()
  .opts<{ seed: number; jobs: number; faults: number }>();

const cleanups: (() => unknown)[] = [];
const cleanUp = async () => {
  for (const cleanup of cleanups.splice(0)) await cleanup();
};
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => cleanUp().finally(() => process.exit(1)));
const ending = { after: (cleanup: () => unknown) => cleanups.push(cleanup) };
const began = Date.now();
try {
  const onProgress = (struck: number) => struck % 25 === 0 && console.error(`${struck} of ${plan.faults} faults`);
  const { violations, ...counts } = await runChaos(ending, { ...plan, onProgress });
  console.log({ ...plan, seconds: Math.round((Date.now() - began) / 1000), ...counts, violations });
  await cleanUp();
  const scheduling = await runSchedulingChaos(ending, { seed: plan.seed, faults: Math.ceil(plan.faults / 10) });
  console.log({ scheduling: scheduling.counts, violations: scheduling.violations });
  process.exitCode = violations.length + scheduling.violations.length > 0 ? 1 : 0;
} finally {
  await cleanUp();
}
