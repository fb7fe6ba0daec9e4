import { task } from 'pg-runner';

export default task({ run() {} });
