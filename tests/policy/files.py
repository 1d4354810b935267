"""Writes policy files for tests."""

import json

from hypothesis import HealthCheck, settings

from toolsluice.policy.load import load_policy


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def as_toml(table):
    return "".join(f"{key} = {_inline(value)}\n" for key, value in table.items())


def _inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_inline(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(_inline, value)) + "]" if isinstance(value, list) else json.dumps(value)


def load(folder, text, **others):
    """Load `text` as toolsluice.toml, beside NAME.toml for each of the others. A table is written as TOML."""
    for name, content in {**others, "toolsluice": text}.items():
        content = as_toml(content) if isinstance(content, dict) else content
        (folder / f"{name}.toml").write_text(content, encoding="utf-8")
    return load_policy(folder / "toolsluice.toml")


def load_chain(folder, tables):
    """Each table extends the one before it."""
    linked = [{"extends": [f"base{n - 1}.toml"][:n], **table} for n, table in enumerate(tables)]
    return load(folder, linked[-1], **{f"base{n}": table for n, table in enumerate(linked[:-1])})
