import { task } from 'pg-runner';
import { call } from './_work.js';

export default task({ perChild: 5000, run: call });
