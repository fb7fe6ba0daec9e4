-- How many more jobs the concurrency limit (`slots`) and the rate limit (`starts`) allow at `moment`: for one key, or
-- with a null key for the whole task. Null means no limit. A hold allows no starts.
-- `holders` is from slot_holders, for the whole task.
create or replace function runner.allowance(
  of_task text, of_key text, limits jsonb, moment timestamptz, holders bigint[],
  out slots integer, out starts integer, out next_start_at timestamptz
)
language plpgsql volatile as $$
declare
  per_key constant jsonb := to_jsonb(of_key is not null);
  per constant interval := runner.ms((limits -> 'rateLimit' -> 'per')::double precision);
  first_before bigint;
  held_until timestamptz;
begin
  if limits -> 'concurrency' -> 'perKey' = per_key then
    if of_key is null then
      slots := cardinality(holders);
    else
      select count(*) into slots from runner.unfinished_jobs
      where options ? 'key' and task = of_task and holds_slot
        and runner.key_of(options) = of_key collate "C";
    end if;
    slots := greatest((limits -> 'concurrency' -> 'limit')::integer - slots, 0);
  end if;

  if limits -> 'rateLimit' -> 'perKey' = per_key then
    starts := (limits -> 'rateLimit' -> 'limit')::integer;
    select before, at + per into first_before, next_start_at from runner.starts
    where task = of_task and key = coalesce(of_key, '') and at > moment - per order by at, before limit 1;
    if found then
      starts := greatest(starts - (runner.starts_so_far(of_task, coalesce(of_key, '')) - first_before), 0);
    else
      next_start_at := moment + per;
    end if;
  end if;

  if limits ? 'hasHolds' then
    held_until := case
      when of_key is null then (select max(until) from runner.holds where task = of_task and key is null)
      else (select max(until) from runner.holds where task = of_task and key = of_key)
    end;
    if held_until > moment then
      next_start_at := greatest(held_until, case when starts = 0 then next_start_at end);
      starts := 0;
    end if;
  end if;
end
$$;
