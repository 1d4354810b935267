"""The `sandbox` key across a policy's files."""

from tests.builtin.project import UNASKED, rule
from tests.policy.files import load
from toolsluice.policy.model import Sandbox


def test_an_extending_file_can_neither_switch_the_sandbox_off_nor_open_it(tmp_path):
    base = '[sandbox]\nread = ["/a"]\nmemory_mb = 100'
    wider = '[sandbox]\nnetwork = true\nread = ["/a", "/b"]\nenv = "CI"\nmemory_mb = 200\ntimeout = "1m"'
    kept = Sandbox(read=("/a",), memory_mb=100)
    assert load(tmp_path, 'extends = "base.toml"\nsandbox = false', base=base).sandbox == kept
    assert load(tmp_path, f'extends = "base.toml"\n{wider}', base=base).sandbox == kept._replace(timeout=60)


def test_an_opaque_command_runs_unasked_only_if_the_policy_says_so_and_it_hides_no_named_program(project):
    def decision(*parts):
        project.open(*parts)
        found = project.session.check("Bash", {"command": "$(cat which)"})
        return "hard" if found.hard else found.decision

    everything, reads = rule("allow", tool="Bash"), rule("deny", read="payroll.csv")
    assert decision(everything) == decision("sandbox = true", reads) == "ask"
    assert (
        decision("sandbox = true", everything, reads) == decision(UNASKED, rule("deny", host="*")) == "allow"
    )
    assert decision(UNASKED, "network = true", rule("deny", host="*")) == "hard"
    assert decision(UNASKED, rule("deny", run="git push *")) == "hard"
