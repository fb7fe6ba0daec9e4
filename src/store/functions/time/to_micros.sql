-- A time as whole microseconds since 1970. A JavaScript number holds that exactly, where a Date would round it.
create or replace function runner.to_micros(moment timestamptz) returns bigint
language sql stable as $$
  select (extract(epoch from moment) * 1000000)::bigint
$$;
