-- The clock. All our SQL asks this function or runner.clock_timestamp() for the time, so that TestQueue can move it by
-- redefining the two in its own schema. Postgres inlines both, so they cost nothing to call.
create or replace function runner.now() returns timestamptz
language sql stable as $$
  select pg_catalog.now()
$$;
