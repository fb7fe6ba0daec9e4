import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module';
import { OrdersService } from './orders.service';

NestFactory.createApplicationContext(AppModule, { logger: ['error'] }).then(async (app) => {
  const { id } = await app.get(OrdersService).place(Number(process.argv[2]));
  console.log(id);
  await app.close();
});
