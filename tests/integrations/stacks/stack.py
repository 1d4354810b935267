"""One order assistant, written for each framework. `python -m` this to resume one in a process of its own."""

import importlib
import json
import sys
from typing import NamedTuple

from tests.integrations.desk import Desk
from toolsluice import tool

NAMES = ("openai_agents", "pydantic_ai", "langchain", "langchain_async", "claude_agent_sdk")


class Ended(NamedTuple):
    """A run's end. Every stack's `resume(saved, answer)` takes "approve", "reject", or None for no answer."""

    request: str | None = None  # the id of the one that it has paused for
    saved: str = ""  # the framework's own state


@tool(behavior="read_only")
def greet(name: str) -> str:
    """Greet someone."""
    return f"Hello, {name}"


def stack(name, desk, *, policy=None, session="chat", caller="mei", **settings):
    """`policy` is added to the desk's. None keeps the file as it is."""
    module = importlib.import_module(f"tests.integrations.stacks.with_{name.removesuffix('_async')}")
    kind = module.AsyncStack if name.endswith("_async") else module.Stack
    if policy is not None:
        desk.write_policy(policy, prefix=kind.prefix)
    settings.setdefault("tools", {f"{kind.prefix}change": {"preview": desk.preview}})
    return kind(desk, desk.gate([greet]).session("front", caller, session), caller, settings)


if __name__ == "__main__":
    name, folder, saved, answer = json.load(sys.stdin)
    print(json.dumps(stack(name, Desk(folder)).resume(saved, answer)))
