import { Module, type OnApplicationShutdown } from '@nestjs/common';
import { Queue } from 'pg-runner';

@Module({ providers: [{ provide: Queue, useFactory: () => new Queue() }], exports: [Queue] })
export class QueueModule implements OnApplicationShutdown {
  constructor(private readonly queue: Queue) {}

  onApplicationShutdown() {
    return this.queue.close();
  }
}
