import { queue } from '../lib/queue';

export const dynamic = 'force-dynamic';

export default async function Page() {
  const { pending } = await queue().stats();
  return <p>{`${pending} pending`}</p>;
}
