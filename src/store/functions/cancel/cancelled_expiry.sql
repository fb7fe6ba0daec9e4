-- When a job that is cancelled now is to be pruned: by its own options, its task's, or else the ttl that it inherited.
create or replace function runner.cancelled_expiry(task text, options jsonb, inherited_ttl double precision)
returns timestamptz
language sql stable as $$
  select runner.expiry(coalesce(
    case jsonb_typeof(explicit) when 'null' then 'Infinity' when 'number' then explicit::double precision end,
    inherited_ttl
  ))
  from (
    select coalesce((select policy from runner.tasks where name = task), '{}') || coalesce(options, '{}')
  ) as merged (settings), coalesce(settings -> 'errorTtl', settings -> 'ttl') as explicit
$$;
