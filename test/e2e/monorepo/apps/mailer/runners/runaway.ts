import { task } from 'pg-runner';

export default task({
  timeout: '200ms',
  maxAttempts: 1,
  run() {
    for (;;);
  },
});
