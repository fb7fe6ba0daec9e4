import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { Order } from './order.entity';
import { OrdersService } from './orders.service';
import { QueueModule } from './queue.module';
import { ReceiptsService } from './receipts.service';

@Module({
  imports: [
    TypeOrmModule.forRoot({ type: 'postgres', url: process.env.DATABASE_URL, entities: [Order], synchronize: true }),
    QueueModule,
  ],
  providers: [OrdersService, ReceiptsService],
})
export class AppModule {}
