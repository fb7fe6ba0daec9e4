-- Deletes the records of claims that are over. One that is not is looked at again, less often as it ages. A job that
-- the same worker claims again gets a new record, so no running job is ever left without one.
create or replace function runner.prune_claims() returns void
language plpgsql volatile as $$
declare
  over tid[];
  open tid[];
begin
  select array_agg(ctid) filter (where is_open is null), array_agg(ctid) filter (where is_open) into over, open
  from (
    select ctid, (
      select true from runner.unfinished_jobs as job
      where job.id = any (claim.job_ids) and job.status = 'running' and job.worker_id = claim.worker_id limit 1
    ) as is_open
    from runner.claims as claim where check_at <= runner.now() for update skip locked
  ) as due;

  delete from runner.claims where ctid = any (over);
  update runner.claims set check_at = runner.now() + least(runner.now() - claimed_at, '10 minutes')
  where ctid = any (open);
end
$$;
