-- As add_jobs, but gives null and adds nothing if an open transaction holds one of the jobs' keys.
create or replace function runner.try_add_jobs(envelopes jsonb, picks integer[], payloads text) returns text
language plpgsql volatile
set lock_timeout = '10ms'
as $$
begin
  return (runner.add_jobs(envelopes, picks, payloads)).new_ids;
exception when lock_not_available then
  return null;
end
$$;
