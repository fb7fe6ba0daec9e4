-- What a replay needs, beyond what it has from `known_round`: the signatures of the calls from `from_index` on, and a
-- page of the calls that finished after `after_place`.
-- The worker passes this text to the child unparsed. Its first line is {round, upTo, more, replayed, signatures}. Each
-- further line is a finished call: index, status, job id and outcome, split by tabs.
create or replace function runner.workflow_history(workflow bigint, known_round integer, from_index integer, after_place integer)
returns text
language plpgsql volatile
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
as $$
declare
  this_round constant integer := round from runner.jobs where id = workflow;
  last_place integer;
  last_seen integer;
  up_to integer;
  replayed integer;
  lines text;
begin
  if this_round is distinct from known_round then
    from_index := 0;
    after_place := 0;
  end if;
  perform runner.catch_up(workflow);
  select finished, seen into last_place, last_seen from runner.workflows where job_id = workflow;
  last_place := coalesce(last_place, 0);

  select coalesce(max(place), last_place), count(*) filter (where round = this_round and place <= last_seen),
    string_agg(concat(E'\n', index, E'\t', status, E'\t', job_id, E'\t', outcome), '' order by place)
      filter (where round = this_round)
  into up_to, replayed, lines
  from (
    select *, sum(octet_length(outcome)) over (order by place) - octet_length(outcome) as bytes_before
    from runner.calls where workflow_id = workflow and place > after_place and place <= last_place
    order by place limit 10000
  ) as page
  where bytes_before < 4 * 1024 * 1024;

  return json_build_object(
    'round', this_round, 'upTo', up_to, 'more', up_to < last_place, 'replayed', replayed,
    'signatures', array(
      select signature from runner.calls
      where workflow_id = workflow and round = this_round and index >= from_index order by index
    )
  )::text || coalesce(lines, '');
end
$$;
