import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { task } from 'pg-runner';
import { z } from 'zod';

export default task({
  payload: z.object({ file: z.string() }),
  // It only reads, so running it twice does no harm.
  retryOnCrash: true,
  noRetryOn: ['ENOENT', 'EISDIR'],
  async run({ file }, { signal }) {
    const hash = createHash('sha256');
    for await (const chunk of createReadStream(file, { signal })) hash.update(chunk);
    return { sha256: hash.digest('hex') };
  },
});
