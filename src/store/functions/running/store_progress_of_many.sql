-- Does what store_progress does for many jobs, in one commit. Returns a JSON array of the places of those it has stored.
create or replace function runner.store_progress_of_many(ids bigint[], tokens bigint[], json_values text[]) returns json
language plpgsql volatile
set enable_seqscan = off
as $$
declare
  places constant integer[] := runner.lock_free_claims(ids, tokens);
begin
  update runner.unfinished_jobs set progress = given.value
  from unnest(ids, json_values) with ordinality as given (job_id, value, place) join unnest(places) as place using (place)
  where id between given.job_id and given.job_id;
  return to_json(places);
end
$$;
