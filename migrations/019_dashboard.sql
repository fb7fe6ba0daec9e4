-- What the dashboard reads. None of it is written when a job is claimed or completed.

-- `queues` is null for a worker that serves them all. `stopped` tells a clean stop from a lost lease.
alter table runner.workers add queues text[], add stopped boolean not null default false;

-- The workers whose leases were revoked lately. A row is deleted an hour on, when the next worker goes.
create table runner.lost_workers (
  id      integer primary key,
  host    text not null,
  pid     integer not null,
  seen_at timestamptz not null,
  lost_at timestamptz not null
);

alter table runner.activity add longest_wait double precision not null default 0;

-- The attempts of one task that ended in one period, summed over all workers. Each attempt is counted twice: in a
-- short period and in a long one. `runs` and `waits` are histograms, as src/store/reports/histogram.ts makes them.
create table runner.task_activity (
  minutes      integer not null,
  at           timestamptz not null,
  task         text collate "C" not null,
  completed    bigint not null,
  failed       bigint not null,
  runs         jsonb not null,
  longest_run  double precision not null,
  waits        jsonb not null,
  longest_wait double precision not null,
  -- The sum over the `cpu_count` attempts whose processor time is known.
  cpu_time     double precision not null,
  cpu_count    bigint not null,
  peak_memory  double precision,
  primary key (minutes, at, task)
) with (fillfactor = 70);

-- Set on the failure that ends a job, as "origin-wording". See src/job/errors/group.ts.
alter table runner.failures add error_group text;

-- One row for each job that is failed or crashed. Triggers keep it, and its counts.
create table runner.dead_letters (
  job_id  bigint primary key,
  died_at timestamptz not null,
  task    text collate "C" not null,
  origin  text collate "C" not null,
  wording text collate "C" not null
);

-- These two work as finished_totals and finished_changes do.
create table runner.dead_totals (
  task    text collate "C" not null,
  origin  text collate "C" not null,
  wording text collate "C" not null,
  count   bigint not null,
  primary key (task, origin, wording)
);

create table runner.dead_changes (like runner.dead_totals);
alter table runner.dead_changes replica identity full;

-- A failure that 0.1.0 stored has no group. It shares one only with errors that are the same in all but their ids and
-- numbers, causes and stacks included. A code, or a number that may be an HTTP status, is kept.
create function runner.group_of(failure runner.failures) returns text
language sql immutable as $$
  select coalesce(
    failure.error_group,
    left(md5(regexp_replace(failure.error, E'[0-9a-f-]{8,}|(?<![0-9]|ode":"?)(?![45][0-9]{2}\\M)[0-9]+', '0', 'g')), 12) || '-0'
  )
$$;

insert into runner.dead_letters
select id, finished_at, task, split_part(error_group, '-', 1), split_part(error_group, '-', 2)
from runner.finished_jobs, lateral (
  select runner.group_of(failures) as error_group from runner.failures where job_id = id order by failures.token desc limit 1
) as last
where status in ('failed', 'crashed');

insert into runner.dead_totals select task, origin, wording, count(*) from runner.dead_letters group by 1, 2, 3;

create index dead_letters_by_origin on runner.dead_letters (task, origin, died_at, job_id);
create index dead_letters_by_wording on runner.dead_letters (task, origin, wording, died_at, job_id);

-- It is on `failures` and not on `finished_jobs`, so that completing a job does not run it.
create function runner.add_dead_letters() returns trigger
language plpgsql
set enable_seqscan = off
set jit = off
as $$
begin
  with dead as (
    insert into runner.dead_letters
    select job.id, job.finished_at, job.task, split_part(runner.group_of(failure), '-', 1), split_part(runner.group_of(failure), '-', 2)
    from added as failure, lateral (select * from runner.finished_jobs where id = failure.job_id limit 1) as job
    where job.token = failure.token and job.status in ('failed', 'crashed')
    on conflict do nothing
    returning task, origin, wording
  )
  insert into runner.dead_changes select task, origin, wording, count(*) from dead group by 1, 2, 3;
  return null;
end
$$;

create function runner.remove_dead_letters() returns trigger
language plpgsql
set enable_seqscan = off
set jit = off
as $$
begin
  if tg_op = 'TRUNCATE' then
    truncate runner.dead_letters, runner.dead_totals, runner.dead_changes;
    return null;
  end if;
  with gone as (
    delete from runner.dead_letters
    where job_id = any (array(
      select id from removed
      where status in ('failed', 'crashed')
        and (select status in ('failed', 'crashed') from runner.finished_jobs where id = removed.id) is not true
    ))
    returning task, origin, wording
  )
  insert into runner.dead_changes select task, origin, wording, -count(*) from gone group by 1, 2, 3;
  return null;
end
$$;

create trigger add_dead_letters after insert on runner.failures
  referencing new table as added execute function runner.add_dead_letters();
create trigger dead_updates after update on runner.finished_jobs
  referencing old table as removed execute function runner.remove_dead_letters();
create trigger dead_deletes after delete on runner.finished_jobs
  referencing old table as removed execute function runner.remove_dead_letters();
create trigger dead_truncates after truncate on runner.finished_jobs execute function runner.remove_dead_letters();
