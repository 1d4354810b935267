from tests.gateway.place import server, table


def test_a_rule_on_another_clients_server_is_no_warning_and_hides_no_slip(place):
    tables = server("a"), server("b", prefix="b_"), table("[rules]", decision="deny", tool="b_act")
    place.write(*tables)
    assert place.run("serve").returncode == 0  # which pins both
    quiet = place.run("serve", "--server", "a")
    assert (quiet.returncode, "unknown tool" in quiet.stderr) == (0, False)
    place.write(*tables, table("[rules]", decision="deny", tool="acct"))
    assert 'unknown tool "acct"' in place.run("serve", "--server", "a").stderr
