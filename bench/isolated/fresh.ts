import { task } from 'pg-runner';

export default task({ fresh: true, run: () => Number(process.hrtime.bigint()) / 1e6 });
