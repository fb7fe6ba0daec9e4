-- The unfinished jobs among these and their steps, however deeply nested, in order.
create or replace function runner.unfinished_tree(ids bigint[]) returns bigint[]
language sql volatile as $$
  with recursive tree (id) as (
    select unnest(ids)
    union
    select step.job_id from tree cross join lateral (
      select job_id from runner.calls where workflow_id = tree.id and status is distinct from 'completed' offset 0
    ) as step
  )
  select array(select id from tree where (select true from runner.unfinished_jobs where id = tree.id) order by id)
$$;
