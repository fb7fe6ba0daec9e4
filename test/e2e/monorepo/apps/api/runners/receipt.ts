import { task } from 'pg-runner';
import { ReceiptsService } from '../src/receipts.service';
import { app, closeApp } from './_app';

export default task({
  run: async ({ order }: { order: number }) => (await app()).get(ReceiptsService).write(order),
  teardown: closeApp,
});
