-- Counts starts towards the rate limit on one key, or with a null key on the whole task, if there is one.
create or replace function runner.count_starts(
  of_task text, of_key text, limits jsonb, moment timestamptz, started integer
) returns void
language plpgsql volatile as $$
begin
  if started > 0 and limits -> 'rateLimit' -> 'perKey' = to_jsonb(of_key is not null) then
    of_key := coalesce(of_key, '');
    -- The rows must stay in order when the clock is set back.
    moment := greatest(moment, (select max(at) from runner.starts where task = of_task and key = of_key));
    insert into runner.starts (task, key, at, expires_at, before, count)
    values (
      of_task, of_key, moment, moment + runner.ms((limits -> 'rateLimit' -> 'per')::double precision),
      runner.starts_so_far(of_task, of_key), started
    );
  end if;
end
$$;
