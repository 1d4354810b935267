"""Bash without the sandbox."""

from tests.builtin.project import rule
from tests.gateway.place import eventually, is_running


def run(project, command, **more):
    result = project.bash(command, **more)
    return project.approve(result) if result.status == "pending" else result


def test_a_command_runs_in_the_workspace_with_a_clean_environment(project, monkeypatch):
    monkeypatch.setenv("TOOLSLUICE_KEY", "A" * 43)
    monkeypatch.setenv("CLOUD_LOGIN", "mei")
    project.open("")
    result = run(project, "env > seen; pwd; echo oops >&2; exit 3")
    assert result.value == f"{project.folder}\noops\nExit status 3."
    names = {line.partition("=")[0] for line in (project / "seen").read_text().splitlines()}
    assert "PATH" in names
    assert names.isdisjoint({"TOOLSLUICE_KEY", "CLOUD_LOGIN"})


def test_what_a_command_started_ends_with_it_or_at_its_deadline(project):
    project.open("")
    run(project, "sleep 600 & echo $! > pids; set -m; sleep 600 & echo $! >> pids")
    late = run(project, "sleep 600 & echo $! >> pids; echo began; wait", timeout=1500)
    assert late.value.startswith("began\nStopped: it ran for more than")
    pids = (project / "pids").read_text().split()
    assert len(pids) == 3
    eventually(lambda: not any(map(is_running, pids)))


def test_long_output_keeps_its_two_ends_in_whole_lines(project):
    project.open("")
    head, note, tail = run(project, "seq 1000000 2000000").value.partition(" bytes are left out)\n")
    assert note
    assert head.startswith("1000000\n")
    assert tail.endswith("\n2000000")
    assert {len(line) for line in (*head.split("\n")[:-1], *tail.split("\n"))} == {7}
    assert "it printed more than" in run(project, "yes").value


def test_undoing_a_session_passes_over_a_command(project):
    project.open(rule("allow", write="**"))
    project.call("Write", file_path="a", content="")
    run(project, "touch b")
    assert [one.status for one in project.gate.undo(session="work", by="lin")] == ["skipped", "undone"]
    assert not (project / "a").exists()
