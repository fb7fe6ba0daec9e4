-- Returns a whole number within bounds, or refuses it.
create or replace function runner.checked_integer(name text, given numeric, low integer, high integer) returns integer
language sql stable strict as $$
  select case when given between low and high and given = trunc(given) then given::text
    else runner.refuse(name, format('a whole number from %s to %s', low, high), given::text) end::numeric::integer
$$;
