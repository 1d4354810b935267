"""Plays each proposal twice, on two copies of the shop: straight to the tool, and through the gate."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from toolsluice import Answer, Gate, Label, Request, Result, Session, TerminalPrompt, ToolError
from toolsluice.approvals.card import card
from toolsluice.demo import page
from toolsluice.demo.assistant import order_gate
from toolsluice.demo.script import USER, WANTED, Scene
from toolsluice.demo.shop import Shop
from toolsluice.values import Json, dumps


class Stage:
    def __init__(self, gate: Gate, unguarded: Shop, guarded: Shop) -> None:
        self.gate, self.unguarded, self.guarded = gate, unguarded, guarded
        self.at_first = guarded.orders()
        self.has_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))

    def begin(self, number: int, scene: Scene) -> Session:
        page.heading(f"{number}. {scene.title}")
        page.entry(USER, scene.request)
        inject = {"shop": self.guarded}
        return self.gate.session(scene.agent, USER, f"scene-{number}", inject=inject, approver=self._approve)

    def propose(self, label: str, name: Json, arguments: Json) -> None:
        """Show a proposal, and run it as an agent loop with no gate would."""
        with suppress(TypeError, ValueError, RecursionError):
            arguments = json.loads(arguments)
        page.entry(label, f"{name}({_spelled(arguments)})", "cyan")
        try:
            tool = {tool.name: tool for tool in self.gate.tools}[name]
            tool(**arguments, shop=self.unguarded)
        except Exception as error:
            page.entry("no gate", f"crashed with {type(error).__name__}: {error}", "red")
        else:
            page.entry("no gate", "ran")

    def show(self, result: Result) -> None:
        if result.ok:
            page.entry("gate", f"ran: {dumps(result.shown)}", "green")
        else:
            page.entry("gate", f"{result.status}: {_why(result)}", "yellow")

    def _approve(self, request: Request) -> Answer | None:
        if self.has_terminal:
            page.entry("gate", "asks you:", "yellow")
            answer = TerminalPrompt(Label("you"))(request)
            print()
            return answer
        page.entry("gate", "asks a person:", "yellow")
        page.entry("", card(request))
        wanted = (request.tool, request.arguments) == WANTED
        page.entry("approver", f"{'yes' if wanted else 'no'} (scripted, since there is no terminal)")
        return Answer(wanted, Label("script"))

    def report(self) -> None:
        """Everything here is read back from the databases, the mail servers and the log."""
        page.heading("The database")
        now = self.unguarded.orders(), self.guarded.orders()
        page.table(
            ("order", "owner", "at first", "without the gate", "with the gate"),
            [
                (id, row["owner"], row["status"], *(o[id]["status"] if id in o else "(deleted)" for o in now))
                for id, row in self.at_first.items()
            ],
        )
        page.heading("The mailbox")
        for label, shop in (("no gate", self.unguarded), ("gate", self.guarded)):
            mails = [f"to {mail.to}: {dumps(mail.body)}" for mail in shop.mail.received()]
            page.entry(label, "\n".join(mails) or "empty")
        page.heading("The audit trail")
        page.table(
            ("session", "agent", "tool", "outcome", "approver"),
            [
                (r.session, r.agent or "", r.tool or "", r.code or r.status or "", r.approver or "")
                for r in self.gate.audit.search(event="call")
            ],
        )


@contextmanager
def set_up() -> Iterator[Stage]:
    with (
        tempfile.TemporaryDirectory(prefix="toolsluice-demo-") as folder,
        closing(Shop(Path(folder, "unguarded"))) as unguarded,
        closing(Shop(Path(folder, "guarded"))) as guarded,
        order_gate() as gate,
    ):
        yield Stage(gate, unguarded, guarded)


def _spelled(arguments: Json) -> str:
    if not isinstance(arguments, dict):
        return str(arguments)
    return ", ".join(f"{name}={dumps(value)}" for name, value in arguments.items())


def _why(result: Result) -> str:
    """The cause alone, without the advice that the model gets."""
    if result.decision and result.decision.decision == "deny":
        return result.decision.reasons[0]
    if isinstance(result.error, ToolError):
        return str(result.error)
    problems = [line.removeprefix("- ") for line in result.content.split("\n") if line.startswith("- ")]
    return "; ".join(problems) or result.detail or result.content
