-- Moves the changes in the counts of finished jobs and dead letters into their totals. While one worker does so, the
-- others skip it.
create or replace function runner.fold_counts() returns void
language plpgsql volatile as $$
declare
  emptied tid[];
begin
  if not pg_try_advisory_xact_lock(hashtext('pg-runner counts'), 'runner.finished_totals'::regclass::oid::integer) then
    return;
  end if;
  with changes as (
    delete from runner.finished_changes returning *
  ), totals as (
    insert into runner.finished_totals as total (queue, task, status, count)
    select queue, task, status, sum(count) from changes group by queue, task, status
    on conflict (queue, task, status) do update set count = total.count + excluded.count
    returning ctid, count
  )
  select array_agg(ctid) into emptied from totals where count = 0;
  delete from runner.finished_totals where ctid = any (emptied);

  with changes as (
    delete from runner.dead_changes returning *
  ), totals as (
    insert into runner.dead_totals as total (task, origin, wording, count)
    select task, origin, wording, sum(count) from changes group by task, origin, wording
    on conflict (task, origin, wording) do update set count = total.count + excluded.count
    returning ctid, count
  )
  select array_agg(ctid) into emptied from totals where count = 0;
  delete from runner.dead_totals where ctid = any (emptied);
end
$$;
