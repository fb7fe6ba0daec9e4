import { Injectable } from '@nestjs/common';
import { formatPrice } from '@shop/shared';
import { DataSource } from 'typeorm';
import { Order } from './order.entity';

@Injectable()
export class ReceiptsService {
  constructor(private readonly dataSource: DataSource) {}

  async write(id: number): Promise<string> {
    const { cents } = await this.dataSource.manager.findOneByOrFail(Order, { id });
    return `Order ${id}: ${formatPrice(cents)}`;
  }
}
