// `node spin.js MILLISECONDS` does that much of the tasks' CPU work in a plain script, and prints how long it took.
import { spin } from './tasks/_spin.js';

spin(Number(process.argv[2]) / 20);
const began = performance.now();
spin(Number(process.argv[2]));
console.log(performance.now() - began);
