-- Adds what a job has chained with ctx.enqueue, unless its claim is over. `follow_up` is as for add_child_jobs, with
-- `picks`. Returns the notices sent.
create or replace function runner.add_chained_jobs(
  follow_up jsonb, payloads text, parent_completes boolean
) returns text[]
language plpgsql volatile as $$
declare
  parent constant record := runner.lock_claimed_job(follow_up);
begin
  if parent.id is null or payloads = '' then
    return '{}';
  end if;
  -- Frees the parent's unique key first, so that a successor with the same key is not dropped as its duplicate.
  if parent.unique_key is not null and parent_completes then
    update runner.unfinished_jobs set completing = true where id = parent.id and (options ? 'debounce') is not true;
  end if;
  return (
    select heads
    from runner.add_child_jobs(follow_up, (follow_up ->> 'picks')::integer[], payloads, parent.ttl, parent.error_ttl)
  );
end
$$;
