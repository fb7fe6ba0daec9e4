// One round of one measurement, in a process of its own. Prints the figure.
import { CASES, type Measurement } from './cases/index.ts';
import type { Servers } from './contenders/contender.ts';
import { CONTENDERS } from './contenders/index.ts';

const { measurement, servers }: { measurement: Measurement; servers: Servers } = JSON.parse(process.argv[2] as string);
const contender = await CONTENDERS[measurement.contender](servers);
if (process.argv[3] === 'only work') await contender.startWorker().then(() => new Promise(() => {}));
const figure = await CASES[measurement.case].run(contender, measurement.jobs, servers);
await contender.close();
console.log(figure);
