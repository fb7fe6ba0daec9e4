import { task } from 'pg-runner';

export default task({
  timeout: '1s',
  retryOnTimeout: false,
  // Backtracks for hours, and never yields to the event loop. Only a kill can stop it.
  run: () => /^(a+)+$/.test(`${'a'.repeat(50)}!`),
});
