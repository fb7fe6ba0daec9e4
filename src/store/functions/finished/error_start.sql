-- The type and the start of the message of a stored error, as JSON that is cut short. It does not parse the error,
-- since a cast would refuse U+0000.
create or replace function runner.error_start(error text) returns text
language sql immutable as $$
  select split_part(left(error, 400), '","module":', 1)
$$;
