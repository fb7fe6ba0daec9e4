import { task } from 'pg-runner';

export default task({
  maxAttempts: 5,
  retryDelay: ['100ms', '300ms'],
  run(_payload, { attempt }) {
    if (attempt < 3) throw new Error('the upstream service answered 503');
    return `succeeded on attempt ${attempt}`;
  },
});
