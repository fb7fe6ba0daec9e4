export async function deliver(to: string): Promise<string> {
  return `delivered to ${to}`;
}
