-- The token of a job's next claim. Its high bits count the claims, so a job's tokens are in order. Its low 26 bits are
-- random: a failover can rewind the count, and the claim that it lost must not share a token with the next one.
-- src/job/rules/token.ts reads the count.
create or replace function runner.next_token(token bigint) returns bigint
language sql volatile as $$
  select ((runner.claim_count(token) + 1) << 26) + floor(random() * (1 << 26))::bigint
$$;
