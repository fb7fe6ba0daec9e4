-- The same clock as runner.now(), but read at this instant, not at the start of the transaction.
create or replace function runner.clock_timestamp() returns timestamptz
language sql volatile as $$
  select pg_catalog.clock_timestamp()
$$;
