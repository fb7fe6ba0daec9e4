-- For callers that wait for jobs: a row for each that is unfinished, and for each that has completed with a small
-- result.
create or replace function runner.poll_results(ids bigint[]) returns table (job_id bigint, small_result text)
language plpgsql stable
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
as $$
begin
  return query
  select id, case when status = 'completed' then result end from runner.jobs
  where id = any (ids) and (finished_at is null or status = 'completed' and octet_length(result) <= 16384);
end
$$;
