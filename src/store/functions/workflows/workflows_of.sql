-- The workflows whose rows must be locked before these jobs are changed by hand: themselves, and those they are steps of.
create or replace function runner.workflows_of(ids bigint[]) returns bigint[]
language sql stable as $$
  select array(
    select distinct workflow
    from unnest(ids) as given,
      unnest(array[given, (select (options ->> 'workflow')::bigint from runner.jobs where id = given limit 1)]) as workflow
    where (select true from runner.workflows where job_id = workflow)
  )
$$;
