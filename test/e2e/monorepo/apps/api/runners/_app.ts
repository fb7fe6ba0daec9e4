import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AppModule } from '../src/app.module';

let starting: Promise<INestApplicationContext> | undefined;

// Each child starts the application once, for its first job. If that fails, the next attempt starts it again.
export function app() {
  starting ??= NestFactory.createApplicationContext(AppModule, { abortOnError: false }).catch((error) => {
    starting = undefined;
    throw error;
  });
  return starting;
}

// Runs the application's shutdown hooks, once for each child, however many tasks name it.
export async function closeApp() {
  await (await starting)?.close();
}
