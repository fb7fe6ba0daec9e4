-- Locks the limits of `tasks`, and of the tasks of the keyed jobs among `ids`. Take these locks before those of
-- workflows and of jobs.
-- It replaces each task's state, so that a transaction whose snapshot would miss the last holder's work fails instead.
create or replace function runner.lock_limits(ids bigint[], tasks text[]) returns void
language plpgsql volatile as $$
declare
  wanted text;
  state tid;
begin
  for wanted in
    select name from (
      select unnest(tasks) collate "C"
      -- `is true` keeps the planner from the index of keys, which it would read whole.
      union select (select task from runner.jobs where id = given and (options ? 'key') is true limit 1)
      from unnest(ids) as given
    ) as named (name)
    where name is not null order by name
  loop
    -- This locks a row that exists without writing a new version of it.
    insert into runner.limit_locks values (wanted) on conflict (task) do update set task = wanted where false;
    state := runner.limit_state(wanted);
    if state is null then
      insert into runner.limit_states (task, version) values (wanted, 1);
    else
      with old as (delete from runner.limit_states where ctid = state returning *)
      insert into runner.limit_states (task, version, stalled, holders) select task, version + 1, stalled, holders from old;
    end if;
  end loop;
end
$$;
