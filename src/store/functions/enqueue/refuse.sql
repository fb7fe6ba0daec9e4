-- Raises the error for an argument of runner.enqueue that is not as expected.
create or replace function runner.refuse(name text, expected text, given text) returns text
language plpgsql stable as $$
begin
  raise invalid_parameter_value
    using message = format('%s must be %s, but got %s', name, expected, quote_nullable(left(given, 80)));
end
$$;
