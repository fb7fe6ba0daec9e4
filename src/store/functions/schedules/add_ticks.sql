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
as $$
declare
  picks integer[];
  lines text;
begin
  with ticked as (
    update runner.schedules as stored
    set ticked_at = runner.from_micros("to" * 1000), next_at = runner.from_micros("nextAt" * 1000)
    from rows from (
      jsonb_to_recordset(ticks) as (name text, "isModule" boolean, "from" bigint, "to" bigint, "nextAt" bigint, pick integer),
      unnest(string_to_array(payloads, E'\n'))
    ) as tick (name, "isModule", "from", "to", "nextAt", pick, payload)
    where stored.name between tick.name and tick.name and is_module = "isModule"
      and ticked_at = runner.from_micros("from" * 1000)
    returning pick, tick.payload
  )
  select array_agg(pick), string_agg(payload, E'\n') into picks, lines from ticked;

  if picks is null then
    return '{}';
  end if;
  return (runner.add_jobs(envelopes, picks, lines)).heads;
end
$$;
