// Runs first in a sandbox with an allowed network. It makes the proxy's socket, and sends that to the worker, which then
// closes the channel.
import { createServer } from 'node:net';
import { PROXY } from './address.ts';

// The task's threads run this too, and have no channel.
if (process.send) {
  const server = createServer().listen(PROXY, () => process.send?.('listening', server));
  process.once('disconnect', () => {
    server.close();
    process.send = undefined;
  });
}
