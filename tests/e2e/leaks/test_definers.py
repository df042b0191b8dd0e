"""Trias's own routines run as the control role, so no client's code may run inside them."""

import contextlib

import psycopg


def test_none_takes_a_type_of_the_callers_choosing(staff):
    assert [] == staff.stored(
        "SELECT p.oid::regprocedure::text FROM pg_proc p JOIN pg_type t ON t.oid = ANY (proargtypes) "
        "WHERE prosecdef AND starts_with(pronamespace::regnamespace::text, 'trias') AND typtype = 'p'"
    )


def test_a_domains_check_does_not_run_as_the_control_role(staff):
    admin, roles = staff["data_admin"], set()
    admin.add_notice_handler(lambda notice: roles.add(notice.message_primary))
    admin.execute(
        """CREATE FUNCTION tell(int) RETURNS bool LANGUAGE plpgsql
             AS $$ BEGIN RAISE NOTICE '%', current_user; RETURN true; END $$;
           CREATE DOMAIN telling AS int CHECK (tell(VALUE))"""
    )
    admin.execute("SELECT 0::telling")
    with contextlib.suppress(psycopg.errors.UndefinedFunction):
        admin.execute("SELECT trias.own_target('staff'::regclass, 4::smallint, 0::telling)")
    assert roles == {"data_admin"}
