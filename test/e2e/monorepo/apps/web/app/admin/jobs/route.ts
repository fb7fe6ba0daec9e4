import { cookies } from 'next/headers';
import { dashboard } from 'pg-runner/dashboard';

const role = async () => (await cookies()).get('role')?.value;

const handler = dashboard({
  authorize: async () => (await role()) !== undefined,
  readOnly: async () => (await role()) !== 'admin',
});

export { handler as GET, handler as POST };
