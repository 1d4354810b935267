"""Whether one rule matches all that another does."""

import os
import re
import shlex

from toolsluice.effects.effect import Effect
from toolsluice.effects.globs import alternatives
from toolsluice.effects.links import expand_home, tidy
from toolsluice.effects.recipients import recipient_effects
from toolsluice.effects.urls import url_effects
from toolsluice.policy.model import Policy, Rule, covers

# Stands for whatever a wildcard may match. Only another wildcard matches it.
ANY = "q0zq0z"


def in_scope_of(wide: Rule, rule: Rule) -> bool:
    """Whether `wide` applies wherever `rule` does, their effect keys aside."""
    return (
        not wide.exceptions
        and _includes(wide.tools, rule.tools)
        and _includes(wide.agents, rule.agents)
        and (not wide.tags or bool(rule.tags and rule.tags <= wide.tags))
        and (wide.when is None or (rule.when is not None and rule.when.source == wide.when.source))
    )


def samples(policy: Policy, rule: Rule, pattern: str) -> list[Effect]:
    """The most general effects that one of the rule's patterns matches. None, if they are hard to say."""
    pattern, generous = pattern.strip(), rule.decision != "allow"
    if rule.effect == "run":
        return _commands(pattern, generous)
    if rule.effect == "host":
        return _hosts(pattern, generous)
    if rule.effect == "recipient":
        address = pattern.replace("*", ANY)
        return list(recipient_effects(address)) if re.fullmatch(r"[^@]+@[^@]+\.[^@]+", address) else []
    if re.search(r"[?\[\\]", pattern):
        return []
    paths = [path for each in alternatives(pattern) for path in _paths(policy, each, generous)]
    return [Effect("write" if rule.effect == "write" else "read", path) for path in paths]


def _includes(wide: tuple[str, ...], names: tuple[str, ...]) -> bool:
    general = [re.sub(r"\*|\?|\[.*\]", ANY, name) for name in names or ("*",)]
    return not wide or all(covers(wide, name) for name in general)


def _commands(pattern: str, generous: bool) -> list[Effect]:
    words = [word.replace("*", ANY) for word in shlex.split(pattern)]
    forms = [words]
    if words[-1] == ANY:
        forms += [[*words, ANY, ANY], words[:-1] or words]
    if generous:
        forms.append([words[0], f"--{ANY}", *words[1:]])
    return [Effect("run", shlex.join(form), tuple(form)) for form in forms]


def _hosts(pattern: str, generous: bool) -> list[Effect]:
    if "/" in pattern:
        return []
    name = re.sub(r":\*$", ":61234", pattern).replace("*", f"{ANY}.{ANY}")
    names = [name, f"{ANY}.{name}"] if generous and re.match(r"[a-zA-Z]", name) else [name]
    if generous and ":" not in name:
        names.append(f"{name}:61234")
    effects = [effect for each in names for effect in url_effects(f"https://{each}/")]
    return effects if all(effect.kind == "host" for effect in effects) else []


def _paths(policy: Policy, pattern: str, generous: bool) -> list[str]:
    text = expand_home(pattern, policy.home)
    starts = [policy.workspace]
    if generous and ("/" not in text.rstrip("/") or text.startswith("**/")):
        starts += [f"{policy.workspace}/{ANY}", f"/{ANY}"]
    forms = [text.replace("**", deep).replace("*", ANY) for deep in (ANY, f"{ANY}/{ANY}/{ANY}")]
    forms.append(text.replace("**/", "").replace("*", ANY))
    if generous or "*" not in text.rpartition("/")[2]:
        forms += [f"{form}/{ANY}" for form in forms]
    return [tidy(os.path.join(start, form)) for start in starts for form in forms]
