import { task } from 'pg-runner';
import { record } from '../tasks/_record.js';

export default task({ perChild: 500, timeout: '2s', run: record });
