-- Text is taken to be JSON already. A value of any other type is converted.
create or replace function runner.json_text(value anycompatible) returns text
language plpgsql stable
set extra_float_digits = 1
as $$
begin
  return case when pg_typeof(value) in ('text', 'varchar') then value::text else to_json(value)::text end;
end
$$;
