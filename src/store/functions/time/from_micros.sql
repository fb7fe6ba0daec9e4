-- The inverse of to_micros.
create or replace function runner.from_micros(micros bigint) returns timestamptz
language sql stable as $$
  select timestamptz 'epoch' + micros * interval '1 microsecond'
$$;
