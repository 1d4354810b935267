"""Every Python example in the docs runs, and every link leads somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def _script(page):
    """The page's examples as one program. A TOML block that starts with a file's name is written to it."""
    parts = []
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            parts.append(text)
        elif language == "toml" and (name := re.match(r"# ([\w.-]+\.toml)\n", text)):
            parts.append(f"__import__('pathlib').Path({name[1]!r}).write_text({text!r}, encoding='utf-8')\n")
            if name[1] == "toolsluice.toml":
                parts.append(
                    "__import__('toolsluice').Gate(policy='toolsluice.toml', store='memory', partial=True)\n"
                )
    return "".join(parts)


@pytest.mark.parametrize("page", [page for page in PAGES if _script(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text(_script(page), encoding="utf-8")
    run = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


def _anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in _anchors(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
