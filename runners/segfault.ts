// A plain function is a task with default options. This one dies as a faulty native addon would.
export default function segfault(): void {
  process.kill(process.pid, 'SIGSEGV');
}
