// The process that serves an embedded database. It runs inside the database's folder, and exits when unused.
import { once } from 'node:events';
import { chmodSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { inspect } from 'node:util';
import { DATA_FOLDER, LOCK_FOLDER, LOG_FILE, SOCKET_FILE } from './files.ts';
import { takeLock } from './lock.ts';
import { Multiplexer } from './multiplex.ts';
import { tidyIfDue } from './vacuum.ts';

const TICK = 500;
const IDLE_TICKS_BEFORE_EXIT = 10;

process.title = 'pg-runner embedded database';
process.umask(0o077);
process.on('uncaughtException', (error) => {
  writeFileSync(LOG_FILE, inspect(error));
  process.exit(1);
});
// A supervisor signals every process at once, and a draining worker still needs its database.
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => {});

chmodSync('.', 0o700);
if (!(await takeLock(LOCK_FOLDER))) process.exit(0);
writeFileSync('.gitignore', '*\n');
writeFileSync('server.pid', `${process.pid}\n`);

const { openEngine } = await import('./engine.ts');
const engine = await openEngine(DATA_FOLDER);
const sessions = new Multiplexer(engine);
let idleTicks = 0;

const server = createServer((socket) => {
  idleTicks = 0;
  sessions.accept(socket);
});
rmSync(SOCKET_FILE, { force: true });
await once(server.listen(SOCKET_FILE), 'listening');
// Whoever started this may be gone.
process.stdout.on('error', () => {}).write('listening\n');

const ticker = setInterval(async () => {
  // With its folder deleted, it would acknowledge jobs that no one can ever read.
  if (!existsSync(SOCKET_FILE)) process.exit(0);
  tidyIfDue(sessions);
  idleTicks = sessions.connections > 0 ? 0 : idleTicks + 1;
  if (idleTicks < IDLE_TICKS_BEFORE_EXIT) return;
  clearInterval(ticker);
  server.close();
  await engine.close();
  rmSync('server.pid', { force: true });
  process.exit(0);
}, TICK);
