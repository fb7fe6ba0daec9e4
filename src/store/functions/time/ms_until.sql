-- The milliseconds from this instant to `moment`, negative if it has passed. Workers are told this and not the time
-- itself, since their clocks may differ from the database's.
create or replace function runner.ms_until(moment timestamptz) returns double precision
language sql volatile as $$
  select date_part('epoch', moment - runner.clock_timestamp()) * 1000
$$;
