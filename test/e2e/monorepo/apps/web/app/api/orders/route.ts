import { queue } from '../../../lib/queue';

export async function POST(request: Request) {
  return Response.json(await queue().add('receipt', await request.json()));
}
