"""Claude Code's `Read(...)` and `Edit(...)` patterns, which are those of gitignore with anchors."""

import re
from typing import Literal, TypeAlias

from toolsluice.policy.importers.draft import EDIT_TOOLS, READ_TOOLS, Draft, Scope, usable
from toolsluice.policy.model import Verdict

Access: TypeAlias = Literal["read", "write"]

# Claude Code prompts before it writes these, whatever its allow rules say.
_ALWAYS_PROMPTED = (
    ".git", "**/.config/git", ".git{config,modules}", ".claude", ".claude.json", ".mcp.json", ".vscode",
    ".idea", ".husky", ".cargo", ".devcontainer", ".devcontainer.json", ".yarn", ".mvn", ".bash{rc,_*}",
    ".profile", ".z{shrc,profile,shenv,login,logout}", ".envrc", ".npmrc", ".yarnrc*", ".pnp*.{cjs,mjs}",
    "{.,}bunfig.toml", ".bazel{rc,version,iskrc}", ".pre-commit-config.yaml", "{.,}lefthook.{yml,yaml}",
    "{gradle,maven}-wrapper.properties", ".ripgreprc", "pyrightconfig.json",
)  # fmt: skip
_BRACE = re.compile(r"(?<!\\)\{")


def literal(path: str) -> str:
    return re.sub(r"([*?\[{])", r"\\\1", path)


class Paths:
    """An allow holds only for the file tools: it must not let `sed -i` or `tee` run unasked."""

    def __init__(self, draft: Draft, anchor: str) -> None:
        self._draft = draft
        self._anchor = anchor
        self._folders = ["**"]

    def allow(self, rule: str, access: Access, written: str) -> None:
        if written.startswith("!"):
            self._draft.note(f"allow {rule}", "made an ask rule, because ! does not negate here.")
            self.restrict("ask", rule, access, written[1:] or "*")
            return
        pattern = self._anchored(written)
        if "/" not in written.rstrip("/") and written.rstrip("/") not in ("~", "**"):
            pattern = f"**/{written}"
        if _BRACE.search(written) or {".", ".."} & set(written.removeprefix("./").split("/")):
            self._draft.unfit(rule, "allow", "braces, . and .. mean nothing in a gitignore pattern")
        elif not usable(access, pattern):
            self._draft.unfit(rule, "allow", "it is not a path pattern")
        elif access == "read":
            self._draft.add(Scope("allow", "read", READ_TOOLS), [pattern])
        else:
            self.allow_edits(pattern)

    def allow_edits(self, pattern: str, tools: tuple[str, ...] = EDIT_TOOLS) -> None:
        self._draft.add(Scope("allow", "write", tools, _ALWAYS_PROMPTED), [pattern])
        if pattern.startswith(("/", "~", "..")) and tools != ("Write",):  # an edit also reads
            self._draft.add(Scope("allow", "read", tools), [pattern])

    def restrict(self, decision: Verdict, rule: str, access: Access, written: str) -> None:
        if written.startswith("!"):
            self._draft.note(
                f"{decision} {rule}", "left out, because ! would take away from the other rules."
            )
            return
        pattern = self._anchored(written)
        if re.fullmatch(
            r"(?:\./)?(?!(?:~|\*\*|\.\.?)/)[^/]+(?:/\*\*|/)?", written
        ):  # these match at any depth
            pattern = written.removeprefix("./")
            pattern = f"**/{pattern}" if pattern.endswith("/**") else pattern
        patterns = list(dict.fromkeys([pattern, _BRACE.sub(r"\\{", pattern)]))
        if not all(usable(access, each) for each in patterns):
            patterns = [_usable_ending(written)]
            self._draft.unfit(rule, decision, "it is not a path pattern", patterns[0])
        self._draft.add(Scope(decision, access), patterns)
        if (decision, access) == ("deny", "read"):
            self._draft.add(Scope("deny", "write"), patterns)

    def add_folder(self, folder: str) -> None:
        pattern = literal(folder.strip().rstrip("/")) + "/**"
        if folder.strip() and usable("read", pattern):
            self._folders.append(pattern)
            self._draft.add(Scope("allow", "read", READ_TOOLS), [pattern])
        else:
            self._draft.unfit(f"the additional folder {folder}", "allow", "it is not a path")

    def accept_edits(self) -> None:
        for pattern in self._folders:
            self.allow_edits(pattern)

    def _anchored(self, written: str) -> str:
        if written.startswith("//"):
            return written[1:]
        return self._anchor + written if written.startswith("/") else written


def _usable_ending(written: str) -> str:
    names = [name for name in re.split(r"[/\\]", written) if name][-8:]
    endings = ("/".join(["**", *names[start:]]) for start in range(1, len(names)))
    return next((ending for ending in endings if usable("read", ending)), "/**")
