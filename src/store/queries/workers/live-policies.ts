/**
 * A subquery with the columns `worker`, `name` and `policy`: each task of each worker that is alive. A policy is
 * `retired` once its worker has dropped the module. It is kept only to judge the jobs that are still running.
 */
export const LIVE_POLICIES = `(
  select id as worker, name collate "C" as name, policy from runner.workers, jsonb_each(policies) as own (name, policy)
  where epoch is not null and expires_at > runner.now() and not policy ? 'retired'
)`;
