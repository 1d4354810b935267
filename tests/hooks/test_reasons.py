"""What the person at a coding host reads."""

from tests.hooks.project import decision_of, reason_of
from toolsluice.hooks.claude_code import respond


def answer(project, command):
    with project.gate() as gate:
        return respond(gate.session(), gate, project.event("Bash", {"command": command}))


def test_an_opaque_command_is_quoted_once_however_many_rules_it_might_pass(project):
    project.add_rules(
        '[[rules]]\nname = "a"\ndecision = "deny"\nrun = "curl *"\n'
        '[[rules]]\nname = "b"\ndecision = "deny"\nwrite = "vendor/**"'
    )
    reason = reason_of(answer(project, "python -c 'print(1)'"))
    assert reason.count("might hide") == 1
    assert 'rule "a" or rule "b"' in reason


def test_the_person_but_not_the_model_is_told_which_part_was_denied(project):
    (project.folder / "notes").symlink_to(".env")
    output = answer(project, "ls && cat notes")
    assert decision_of(output) == "deny"
    assert '.env: rule "no secrets" denies this' in output["systemMessage"]
    assert ".env" not in reason_of(output)
