export { type TestLogLine, TestQueue, type TestQueueOptions } from './test-queue.ts';
