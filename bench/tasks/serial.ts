import { task } from 'pg-runner';
import { record } from './_record.js';

export default task({
  concurrency: { limit: 1, perKey: true },
  // With no number, it is the job that keeps its key busy.
  run: (payload: { n?: number }) => (payload.n === undefined ? new Promise(() => {}) : record(payload)),
});
