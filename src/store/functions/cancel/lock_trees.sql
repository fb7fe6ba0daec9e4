-- Locks the unfinished jobs among `ids` that nobody else has locked (`roots`), and all their unfinished steps (`tree`,
-- which includes the roots).
-- Locks are taken in one order everywhere: limits, then workflows, then jobs. Which limits and workflows are needed is
-- certain only once the jobs are locked. So if one is missing, this frees every lock and starts again with more.
create or replace function runner.lock_trees(ids bigint[], out roots bigint[], out tree bigint[])
language plpgsql volatile as $$
declare
  tasks text[] := '{}';
  workflow_ids bigint[] := '{}';
  held integer;
  locked bigint[];
begin
  loop
    begin
      perform runner.lock_limits(null, tasks);
      perform runner.lock_workflows(workflow_ids);
      held := cardinality(tasks) + cardinality(workflow_ids);
      roots := array(select id from runner.unfinished_jobs where id = any (ids) order by id for update skip locked);
      locked := roots;
      loop
        tree := runner.unfinished_tree(roots);
        tasks := array(
          select unnest(tasks) collate "C"
          union select task from runner.unfinished_jobs where id = any (tree) and (options ? 'key') is true
        );
        workflow_ids := array(select unnest(workflow_ids) union select unnest(runner.workflows_of(tree)));
        if cardinality(tasks) + cardinality(workflow_ids) > held then
          raise sqlstate 'RN001';
        end if;
        if tree = locked then
          return;
        end if;
        -- Nobody can settle a step without its workflow's lock, so whoever has one locked is not waiting for us.
        perform from runner.unfinished_jobs where id = any (tree) order by id for update;
        locked := tree;
      end loop;
    exception when sqlstate 'RN001' then
      -- The rollback has freed the locks, and the variables keep their values.
    end;
  end loop;
end
$$;
