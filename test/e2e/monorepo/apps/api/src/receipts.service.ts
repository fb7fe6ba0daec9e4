import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { formatPrice } from '@shop/shared';
import { DataSource } from 'typeorm';
import { Order } from './order.entity';

@Injectable()
export class ReceiptsService implements OnModuleDestroy {
  constructor(private readonly dataSource: DataSource) {}

  onModuleDestroy() {
    console.error('The receipts are closed');
  }

  async write(id: number): Promise<string> {
    const { cents } = await this.dataSource.manager.findOneByOrFail(Order, { id });
    return `Order ${id}: ${formatPrice(cents)}`;
  }
}
