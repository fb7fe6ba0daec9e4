-- When to look again at a debounced job that has had to wait since `due`: less often as it ages.
-- A producer's open transaction may have such a job locked just when a worker would put it back in its lane, and workers
-- never wait for producers. So the job always keeps a time in its lane, in case that transaction rolls back.
create or replace function runner.recheck_at(due timestamptz) returns timestamptz
language sql stable as $$
  select runner.now() + least(greatest(runner.now() - due, '1 second'), '5 minutes')
$$;
