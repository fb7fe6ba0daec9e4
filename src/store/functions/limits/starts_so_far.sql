-- The running total of the starts counted towards a key's rate limit.
create or replace function runner.starts_so_far(of_task text, of_key text) returns bigint
language plpgsql volatile as $$
begin
  return coalesce((
    select before + count from runner.starts
    where task = of_task and key = of_key order by at desc, before desc limit 1
  ), 0);
end
$$;
