-- Lets the next jobs of these jobs' keys and tasks start. Call it under their tasks' locks, once they have stopped
-- running or have left their lanes. Returns the notices sent.
create or replace function runner.free_keys(ids bigint[]) returns text[]
language plpgsql volatile as $$
declare
  unparked constant record := runner.unpark_next(ids);
  notices text[] := unparked.notices;
  freed text;
  state tid;
begin
  foreach freed in array unparked.tasks loop
    state := runner.limit_state(freed);
    update runner.limit_states set stalled = false where ctid = state and stalled;
    if found then
      notices := notices || runner.announce(json_build_object('freed', freed)::text);
    end if;
  end loop;
  return notices;
end
$$;
