-- Deletes the holds that are over. They are few, so this reads them all.
create or replace function runner.prune_holds() returns void
language sql volatile as $$
  delete from runner.holds where ctid = any (array(
    select ctid from runner.holds where until <= runner.now() for update skip locked
  ))
$$;
