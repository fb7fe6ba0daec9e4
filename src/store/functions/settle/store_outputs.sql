-- Call it before the jobs are settled. `lines` has one for each: id, token, output and last progress, split by tabs.
create or replace function runner.store_outputs(lines text) returns void
language plpgsql volatile as $$
begin
  perform runner.store_progress(field[1]::bigint, field[2]::bigint, field[4])
  from unnest(string_to_array(lines, E'\n')) as line, string_to_array(line, E'\t') as field
  where right(line, 1) <> E'\t';

  insert into runner.outputs (job_id, token, round, attempt, output)
  select job.id, job.token, job.round, job.attempt, given.output
  from (
    select split_part(line, E'\t', 1)::bigint, split_part(line, E'\t', 2)::bigint, split_part(line, E'\t', 3)
    from unnest(string_to_array(lines, E'\n')) as line
  ) as given (id, token, output)
  join runner.unfinished_jobs as job on job.id between given.id and given.id and runner.live_token(job.status, job.token) = given.token
  where given.output <> ''
  on conflict do nothing;
end
$$;
