-- The sum of two histograms, each an object of counts by bin.
create or replace function runner.add_histograms(one jsonb, other jsonb) returns jsonb
language sql immutable as $$
  select one || coalesce(jsonb_object_agg(key, value::bigint + coalesce((one -> key)::bigint, 0)), '{}') from jsonb_each(other)
$$;
