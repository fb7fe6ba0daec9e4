import { Injectable } from '@nestjs/common';
import { Queue } from 'pg-runner';
import { fromTypeOrm } from 'pg-runner/adapters';
import { DataSource } from 'typeorm';
import { Order } from './order.entity';

@Injectable()
export class OrdersService {
  constructor(
    private readonly dataSource: DataSource,
    private readonly queue: Queue,
  ) {}

  place(cents: number) {
    return this.dataSource.transaction(async (manager) => {
      const order = await manager.save(manager.create(Order, { cents }));
      return this.queue.add('receipt', { order: order.id }, { client: fromTypeOrm(manager) });
    });
  }
}
