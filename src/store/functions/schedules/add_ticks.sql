-- Adds a job for each of `ticks` that no other worker has dealt with. `ticks` is [{name, isModule, from, to, nextAt,
-- pick}], with times in milliseconds since 1970: the schedule's `ticked_at` moves from one to the other. `envelopes`,
-- `pick` and `payloads` are as for add_jobs. Give the ticks in the order of (next_at, name), so that two workers
-- cannot deadlock. Returns the notices sent.
create or replace function runner.add_ticks(ticks jsonb, envelopes jsonb, payloads text) returns text[]
language plpgsql volatile
set enable_seqscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
set lock_timeout = '5s'
as $$
declare
  each_payload constant text[] := string_to_array(payloads, E'\n');
  picks integer[];
  lines text;
  notices text[];
begin
  with ticked as (
    update runner.schedules as stored
    set ticked_at = runner.from_micros("to" * 1000), next_at = runner.from_micros("nextAt" * 1000)
    from rows from (
      jsonb_to_recordset(ticks) as (name text, "isModule" boolean, "from" bigint, "to" bigint, "nextAt" bigint, pick integer),
      unnest(each_payload)
    ) as tick (name, "isModule", "from", "to", "nextAt", pick, payload)
    where stored.name between tick.name and tick.name and is_module = "isModule"
      and ticked_at = runner.from_micros("from" * 1000)
    returning pick, tick.payload
  )
  select array_agg(pick), string_agg(payload, E'\n') into picks, lines from ticked;

  if picks is null then
    return '{}';
  end if;
  perform set_config('lock_timeout', '10ms', true);
  return (runner.add_jobs(envelopes, picks, lines)).heads;
exception when lock_not_available then
  -- An open transaction holds the unique or debounce key of one of these jobs. That tick alone is tried again later.
  if jsonb_array_length(ticks) = 1 then
    update runner.schedules set next_at = runner.now() + interval '1 second'
    where name = ticks -> 0 ->> 'name' and not is_module and next_at <= runner.now();
  else
    for i in 0 .. jsonb_array_length(ticks) - 1 loop
      notices := notices || runner.add_ticks(
        jsonb_build_array((ticks -> i) || '{"pick": 1}'), jsonb_build_array(envelopes -> ((ticks -> i -> 'pick')::integer - 1)),
        each_payload[i + 1]
      );
    end loop;
  end if;
  return coalesce(notices, '{}');
end
$$;
