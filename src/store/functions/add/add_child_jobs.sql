-- Adds the jobs that a running job has enqueued. `follow_up` is {id, token, ttl, errorTtl, envelopes}. The children
-- inherit the ttls that the parent would get: its explicit ones, which are those in `follow_up`, or else those that it
-- inherited itself.
create or replace function runner.add_child_jobs(
  follow_up jsonb, picks integer[], payloads text, inherited_ttl double precision, inherited_error_ttl double precision,
  out new_ids text, out heads text[]
)
language sql volatile as $$
  select * from runner.add_jobs(
    envelopes => follow_up -> 'envelopes', picks => picks, payloads => payloads, parent => (follow_up ->> 'id')::bigint,
    parent_ttl => coalesce((follow_up ->> 'ttl')::double precision, inherited_ttl),
    parent_error_ttl => coalesce((follow_up ->> 'errorTtl')::double precision, inherited_error_ttl)
  )
$$;
