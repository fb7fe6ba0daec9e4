-- The running jobs that count towards a limit on the whole task. The caller holds that task's lock.
-- The index of keys has them too, but among every finished job that an old snapshot keeps from being vacuumed. So it is
-- read only when the last claim has left no list.
create or replace function runner.slot_holders(of_task text) returns bigint[]
language plpgsql volatile as $$
declare
  state constant tid := runner.limit_state(of_task);
  listed constant bigint[] := holders from runner.limit_states where ctid = state;
begin
  if listed is null then
    return array(select id from runner.unfinished_jobs where options ? 'key' and task = of_task and holds_slot);
  end if;
  return array(select given from unnest(listed) as given where (select holds_slot from runner.unfinished_jobs where id = given));
end
$$;
