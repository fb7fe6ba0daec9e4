import { NoRetryError, task } from 'pg-runner';
import { z } from 'zod';

export default task({
  payload: z.object({ to: z.string() }),
  run({ to }, { log }) {
    if (!to.includes('@')) throw new NoRetryError(`"${to}" is not an address, and never will be`);
    log.info({ to }, 'this is where the mail would go out');
  },
});
