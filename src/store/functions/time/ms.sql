-- Milliseconds, the unit of every duration that is stored or passed, as an interval.
create or replace function runner.ms(milliseconds double precision) returns interval
language sql immutable as $$
  select milliseconds * interval '1 millisecond'
$$;
