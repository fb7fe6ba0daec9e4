import { task } from 'pg-runner';
import { record } from './_record.js';

export default task({
  // So that each job is seen to fail once. Everything else is the default.
  retryDelay: { min: '1h' },
  run(payload: { n: number }) {
    record(payload);
    throw new Error('the upstream service answered 503');
  },
});
