// One round of one measurement, in a process of its own. Writes the figures to a file, since tasks may print.
import { writeFileSync } from 'node:fs';
import { CASES, type Measurement } from './cases/index.ts';
import type { Setup } from './contenders/contender.ts';
import { CONTENDERS } from './contenders/index.ts';

const { measurement, setup }: { measurement: Measurement; setup: Setup } = JSON.parse(process.argv[2] as string);
const contender = await CONTENDERS[measurement.contender](setup);
const figures = await CASES[measurement.case].run(contender, measurement.jobs, setup);
await contender.close();
writeFileSync('figures', JSON.stringify(figures));
