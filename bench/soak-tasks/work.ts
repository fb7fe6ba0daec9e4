import { task } from 'pg-runner';

export default task({
  maxAttempts: 2,
  retryDelay: '100ms',
  async run({ n }: { n: number }, ctx) {
    if (n % 20_000 === 1) process.exit(1);
    while (n % 20_000 === 2);
    if (n % 100 === 3) console.log('job', n, 'made', ctx.tmpDir);
    if (n % 100 === 4) await ctx.step('half', () => ctx.progress(50));
    if (n % 50 === 5 && !ctx.final) throw new Error('once');
    return n;
  },
});
