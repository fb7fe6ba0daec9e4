import { task } from 'pg-runner';
import { LIMIT } from '../contenders/contender.ts';
import { record } from './_record.js';

export default task({ concurrency: LIMIT, run: record });
