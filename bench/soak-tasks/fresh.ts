import { task } from 'pg-runner';

export default task({ fresh: true, maxMemory: '128MB', run() {} });
