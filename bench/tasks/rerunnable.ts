import { task } from 'pg-runner';
import { record } from './_record.js';

export default task({ retryOnCrash: true, run: record });
