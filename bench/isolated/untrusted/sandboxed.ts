import { task } from 'pg-runner';

export default task({ run: () => Number(process.hrtime.bigint()) / 1e6 });
