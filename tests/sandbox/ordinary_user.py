"""A run as a user whom modes really bind. As root it runs once to import all, then as nobody."""

import os
import tempfile
from pathlib import Path

from tests.builtin.project import UNASKED, Project, rule

JOB = """
cat d/payroll.csv; chmod 700 shut; cat shut/.env
rm -r old; mkdir -p new/in; echo x > new/in/a; chmod 0 new/in/a new/in; chmod 400 d/a
"""


def work():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        project = Project(Path(folder))
        project.put({"d/payroll.csv": "LEAK", "d/a": "", "shut/.env": "LEAK", "old/a": "", "job.sh": JOB})
        project.open(UNASKED, rule("deny", read="payroll.csv"))
        before = project.tree()
        (project / "shut").chmod(0)
        result = project.bash("bash job.sh")
        assert result.status == "ok", result
        assert "LEAK" not in result.value
        assert (project / "new/in/a").read_text() == "x\n"
        assert not (project / "old").exists()
        assert project.undo(result).status == "undone"
        (project / "shut").chmod(0o755)
        assert project.tree() == before
        assert not list(Path(folder).glob("state/toolsluice/runs/*/*/"))
        project.close()


if __name__ == "__main__":
    os.umask(0o022)
    work()
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(65534)
        os.setuid(65534)
        os.environ["HOME"] = "/nonexistent"
        work()
    print("done")
