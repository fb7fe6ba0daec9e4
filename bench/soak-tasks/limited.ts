import { task } from 'pg-runner';

export default task({
  concurrency: { limit: 1, perKey: true },
  rateLimit: { limit: 100, per: '1s', perKey: true },
  run() {},
});
