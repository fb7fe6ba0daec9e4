-- migration: breaking
--
-- All our SQL is written for the schema "runner", and is run with the chosen schema's name in its place.
-- The three functions here are part of the definitions of indexes. All others are in src/store/functions/.

create type runner.status as enum (
  'pending', 'running', 'retrying', 'waiting', 'completed', 'failed', 'crashed', 'cancelled'
);

-- Payloads, results and errors are JSON kept as text: jsonb would refuse U+0000 and reorder keys.
-- Lengths of time are milliseconds. A ttl of 'Infinity' keeps a job forever.
create table runner.jobs (
  id           bigint generated always as identity primary key with (fillfactor = 30, deduplicate_items = off),
  created_at   timestamptz not null,
  -- Null while a workflow has nothing to resume for, and while a job is parked.
  run_at       timestamptz,
  -- Inherited at enqueue, for when neither the job's options nor its task's set one. Null falls back to the defaults.
  ttl          double precision,
  error_ttl    double precision,
  status       runner.status not null default 'pending',
  attempt      integer not null default 0,
  -- Goes up with every claim and never resets. It fences every write of an outcome.
  token        integer not null default 0,
  -- Goes up with every manual retry.
  round        integer not null default 1,
  priority     smallint not null default 0,
  task         text collate "C" not null,
  queue        text collate "C" not null default 'default',
  -- Set by a claim.
  worker_id    integer,
  max_attempts integer,
  started_at   timestamptz,
  finished_at  timestamptz,
  expires_at   timestamptz,
  parent_id    bigint,
  -- Only those given at enqueue, and for a workflow's step, that workflow's id. A limit gives the key '' to a job with none.
  options      jsonb,
  payload      text not null,
  result       text,
  progress     text,
  -- Its own run_at, while its key's limit holds it back.
  parked_at    timestamptz,
  unique_key   uuid
) with (
  autovacuum_vacuum_scale_factor = 0.05,
  autovacuum_vacuum_threshold = 10000,
  autovacuum_vacuum_cost_limit = 1000
);

-- Several times faster than the default on large values, where the server has it.
do $$ begin
  alter table runner.jobs alter payload set compression lz4, alter result set compression lz4;
exception when feature_not_supported then
end $$;

-- A lane is one task, queue and priority. A claim reads only its own lanes, so other backlogs cost it nothing.
-- The index has a hash for each, which makes it half the size and twice as quick to add to. Should two ever share one,
-- claims still tell them apart, and find_lanes finds the second once the first has no earlier job.
create function runner.lane_of(task text, queue text, priority smallint) returns bigint
language sql immutable as $$
  select hashtextextended(task collate "C", hashtextextended(queue collate "C", priority))
$$;

create index jobs_lanes on runner.jobs (runner.lane_of(task, queue, priority), run_at, id)
  with (fillfactor = 100, deduplicate_items = off)
  where status in ('pending', 'retrying', 'waiting') and run_at is not null;
create index jobs_running on runner.jobs (worker_id) where status = 'running';
create index jobs_expiring on runner.jobs (expires_at) where expires_at is not null;
create index jobs_unsuccessful on runner.jobs (id) where status in ('failed', 'crashed', 'cancelled');
create unique index jobs_unique on runner.jobs (unique_key) where unique_key is not null and finished_at is null;

create function runner.key_of(options jsonb) returns text
language sql immutable as $$
  select options ->> 'key'
$$;

-- A plain test of the status would let the planner scan the index of all running jobs.
create function runner.slots_held(status runner.status) returns integer
language sql immutable as $$
  select case when status = 'running' then 1 else 0 end
$$;

create index jobs_keys on runner.jobs (
  task, runner.slots_held(status), runner.key_of(options) collate "C", queue, priority, coalesce(parked_at, run_at), id
) where options ? 'key' and finished_at is null;

-- One row for each failed attempt. It has no foreign key, which would cost every pruned job a lookup.
create table runner.failures (
  job_id      bigint not null,
  token       integer not null,
  round       integer not null,
  attempt     integer not null,
  at          timestamptz not null,
  cause       text not null,
  error       text not null,
  -- Null if no worker saw the attempt end.
  duration    double precision,
  peak_memory bigint,
  -- What the attempt's worker reported after the job had been reclaimed from it.
  late_at     timestamptz,
  late_result text,
  late_error  text,
  primary key (job_id, token)
);

-- The end of what an attempt, or a workflow's resumption, printed and logged, as a JSON string. No row if nothing.
create table runner.outputs (
  job_id  bigint not null,
  token   integer not null,
  round   integer not null,
  attempt integer not null,
  output  text not null,
  primary key (job_id, token)
);

-- What ctx.step has stored.
create table runner.steps (
  job_id bigint not null,
  name   text collate "C" not null,
  result text not null,
  primary key (job_id, name)
);

-- One row for each workflow that has ever waited. Whoever changes its calls, or makes it wait or resume, locks it first.
create table runner.workflows (
  job_id      bigint primary key,
  -- The last place given out in the order in which its calls have finished, and the last that its code has seen.
  finished    integer not null default 0,
  seen        integer not null default 0,
  -- About how many of its steps are unfinished.
  outstanding integer not null default 0
);

-- Each wf.run and wf.sleep. The outcome is copied here, so that a replay does not depend on the step's job.
create table runner.calls (
  workflow_id bigint not null,
  round       integer not null,
  index       integer not null,
  signature   text collate "C" not null,
  job_id      bigint,
  wake_at     timestamptz,
  -- Null until it has finished.
  place       integer,
  status      runner.status,
  outcome     text,
  primary key (workflow_id, round, index)
);

create index calls_by_job on runner.calls (job_id) where job_id is not null;
create index calls_finished on runner.calls (workflow_id, place) where place is not null;
create index calls_sleeping on runner.calls (workflow_id, wake_at) where place is null and wake_at is not null;

-- One lease covers every job that a worker holds.
create table runner.workers (
  id         integer generated always as identity (cycle) primary key,
  -- A claim must name the current epoch. Null once the lease is revoked.
  epoch      integer default 0,
  host       text not null,
  pid        integer not null,
  lease      interval not null,
  expires_at timestamptz not null,
  -- By task name. Whoever reclaims this worker's jobs judges them by these.
  policies   jsonb not null default '{}',
  -- What it last said that each of its slots is doing.
  children   jsonb not null default '[]',
  -- Makes epoch a key column, so that changing it waits for a claim in flight while a heartbeat does not.
  unique (id, epoch)
);

-- Every task whose file a worker has found. The policy is null until its module has loaded.
create table runner.tasks (
  name    text collate "C" primary key,
  file    text not null,
  policy  jsonb,
  problem text,
  seen_at timestamptz not null
);

-- Whoever claims under a task's limits, or settles or cancels one of its keyed jobs, first locks its row here.
create table runner.limit_locks (
  task    text collate "C" primary key,
  -- A worker waits for one of its slots.
  stalled boolean not null default false
);

-- The starts that still count towards a rate limit. `before` numbers them, so that a window's total is two lookups.
create table runner.starts (
  task       text collate "C" not null,
  key        text collate "C" not null,
  at         timestamptz not null,
  expires_at timestamptz not null,
  before     bigint not null,
  count      integer not null,
  primary key (task, key, at, before)
);

create index starts_expiring on runner.starts (expires_at);

-- The running jobs that are to be cancelled.
create table runner.cancellations (
  job_id bigint primary key,
  token  integer not null
);

create table runner.paused_queues (
  name text collate "C" primary key
);

-- Every tick of a task's schedule up to `ticked_at` has had its job.
create table runner.schedules (
  task      text collate "C" primary key,
  signature text not null,
  ticked_at timestamptz not null
);

-- What each worker has settled in each second of the last hour. `waited` is the sum of those jobs' waits.
create table runner.activity (
  at        timestamptz not null,
  completed integer not null,
  failed    integer not null,
  waited    double precision not null
);

create index activity_by_time on runner.activity (at);

create table runner.defaults (
  only_row  boolean primary key default true check (only_row),
  ttl       double precision not null,
  -- Null means the same as ttl.
  error_ttl double precision
);

insert into runner.defaults (ttl, error_ttl) values (24 * 3600 * 1000, 7 * 24 * 3600 * 1000);
