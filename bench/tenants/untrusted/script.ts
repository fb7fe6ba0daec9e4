import { task } from 'pg-runner';

export default task({
  run: async ({ code, input }: { code: string; input?: unknown }, ctx) => (await ctx.load(code)).default(input),
});
