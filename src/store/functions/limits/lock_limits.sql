-- Locks the limits of `tasks`, and of the tasks of the keyed jobs among `ids`. Take these locks before those of
-- workflows and of jobs.
-- It writes the rows, so that a transaction whose snapshot would miss the last holder's work fails instead.
create or replace function runner.lock_limits(ids bigint[], tasks text[]) returns void
language plpgsql volatile as $$
begin
  insert into runner.limit_locks as held (task)
  select * from (
    select unnest(tasks) collate "C"
    union select (select task from runner.jobs where id = given and options ? 'key') from unnest(ids) as given
  ) as wanted (task)
  where task is not null order by task
  on conflict (task) do update set stalled = held.stalled;
end
$$;
