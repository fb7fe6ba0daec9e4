-- When a job that finishes now is to be pruned. Null for a ttl of 'Infinity'.
create or replace function runner.expiry(ttl double precision) returns timestamptz
language sql stable as $$
  select runner.now() + runner.ms(nullif(ttl, 'Infinity'))
$$;
