-- Does what store_step does for many steps that chain no jobs, in one commit. Returns a JSON array of the places of
-- those it has stored.
create or replace function runner.store_steps_of_many(
  ids bigint[], tokens bigint[], names text[], results text[]
) returns json
language plpgsql volatile as $$
declare
  places constant integer[] := runner.lock_free_claims(ids, tokens);
begin
  insert into runner.steps (job_id, name, result)
  select job_id, name, result
  from unnest(ids, names, results) with ordinality as given (job_id, name, result, place)
  join unnest(places) as place using (place)
  on conflict do nothing;
  return to_json(places);
end
$$;
