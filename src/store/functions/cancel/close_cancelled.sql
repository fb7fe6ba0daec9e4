-- Ends as cancelled those of these jobs that are neither running nor completed. The caller has them locked.
create or replace function runner.close_cancelled(ids bigint[]) returns void
language plpgsql volatile as $$
begin
  update runner.jobs as job
  set status = 'cancelled', finished_at = runner.now(), run_at = coalesce(parked_at, run_at), parked_at = null,
    expires_at = runner.expiry(coalesce(
      (
        select case jsonb_typeof(explicit) when 'null' then 'Infinity' when 'number' then explicit::double precision end
        from (
          select coalesce((select policy from runner.tasks where name = job.task), '{}') || coalesce(job.options, '{}')
        ) as merged (settings), coalesce(settings -> 'errorTtl', settings -> 'ttl') as explicit
      ),
      job.error_ttl
    ))
  from unnest(ids) as given
  where job.id between given and given and job.status not in ('running', 'completed');
end
$$;
