"""Reads a policy file and those it extends, and refuses to load one that is wrong."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from toolsluice.durations import seconds
from toolsluice.errors import PolicyError
from toolsluice.output.masking import DETECTORS
from toolsluice.policy import sources
from toolsluice.policy.file import PolicyFile, ServerTable, listed, parse
from toolsluice.policy.layers import at, build_layer, choice, tightened
from toolsluice.policy.model import (
    DEFAULT_AGENT,
    VERDICTS,
    Agent,
    Layer,
    Masking,
    Policy,
    PolicyTest,
    Server,
    ToolSettings,
    Webhook,
)
from toolsluice.policy.names import require_known
from toolsluice.tools.limits import Limits
from toolsluice.user import User

T = TypeVar("T")

MAX_FILE_CHARS = 4 * 2**20
MAX_FILES = 32
WEBHOOK_EVENTS = ("requested", "approved", "denied", "expired")


class _Source(NamedTuple):
    path: str | None  # None for the empty policy
    name: str
    text: str
    file: PolicyFile
    bases: tuple[str, ...]

    def locate(self, path: str) -> str:
        return os.path.realpath(os.path.join(os.path.dirname(self.path or ""), os.path.expanduser(path)))


def load_policy(path: str | os.PathLike[str] | None = None) -> Policy:
    """Load a policy file. With none, the risk table alone decides. Raises PolicyError."""
    found: dict[str, _Source] = {}
    if os.path.lexists(sources.SYSTEM_POLICY):
        _read(sources.SYSTEM_POLICY, found)
    if path is not None:
        _read(os.fspath(path), found)
    chain = list(found.values()) or [_Source(None, "the empty policy", "", PolicyFile(), ())]
    folder = os.path.realpath(os.getcwd() if path is None else os.path.dirname(os.path.abspath(path)))
    policy = _assemble(chain, _workspace(chain, folder))
    for source, layer in zip(chain, policy.layers, strict=True):
        with at(source.name):
            _verify(policy, source.file, layer)
    return policy


def _read(path: str, found: dict[str, _Source], reading: tuple[str, ...] = ()) -> str:
    """Add a file to `found`, after the files it extends."""
    real, name = os.path.realpath(path), os.path.basename(path)
    if real in reading:
        raise PolicyError(f"{name} extends itself, directly or through other files.")
    if real in found:
        return real
    if len(found) + len(reading) >= MAX_FILES:
        raise PolicyError(f"a policy can span at most {MAX_FILES} files.")
    try:
        with open(path, encoding="utf-8-sig") as stream:
            text = stream.read(MAX_FILE_CHARS + 1)
    except OSError as error:
        raise PolicyError(f"{path}: cannot read the policy: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PolicyError(f"{path}: not UTF-8 text. Save the file as UTF-8.") from None
    if len(text) > MAX_FILE_CHARS:
        raise PolicyError(f"{path}: a policy file can have at most {MAX_FILE_CHARS:,} characters.")
    source = _Source(os.path.abspath(path), name, text, parse(text, name), ())
    with at(f"{name}: extends"):
        bases = [_read(source.locate(base), found, (*reading, real)) for base in listed(source.file.extends)]
    found[real] = source._replace(bases=tuple(bases))
    return real


def _workspace(chain: Sequence[_Source], default: str) -> str:
    workspace = None
    for source in chain:
        if source.file.workspace is not None:
            stated = source.locate(source.file.workspace)
            if workspace and os.path.commonpath([workspace, stated]) != workspace:
                raise PolicyError(
                    f"{source.name}: the workspace must lie within {workspace}, its baseline's."
                )
            workspace = stated
    return workspace or default


def _assemble(chain: Sequence[_Source], workspace: str) -> Policy:
    files, home = [source.file for source in chain], os.path.realpath(os.path.expanduser("~"))
    text = chain[0].text if len(chain) == 1 else "\n".join(f"# ==> {s.name} <==\n{s.text}" for s in chain)
    layers = _layers(chain, workspace, home)
    users, tokens = _users(chain)
    limits = {
        name: min(stated)
        for name in Limits._fields
        if (stated := [limit for file in files if (limit := getattr(file.limits, name))])
    }
    with at(chain[-1].name):
        preset, retention = _last(file.preset for file in files), _last(file.retention for file in files)
        return Policy(
            layers=layers,
            paths=tuple(source.path for source in chain if source.path),
            text=text,
            digest=hashlib.sha256(text.encode()).hexdigest()[:16],
            workspace=workspace,
            home=home,
            preset=None if preset is None else choice("preset", preset, ("coding",)),
            store=_last(_store(source) for source in chain),
            timezone=_last(file.timezone for file in files),
            retention=None if retention is None else seconds(retention),
            command_files=tuple(s.locate(path) for s in chain for path in listed(s.file.commands)),
            limits=Limits(**limits),
            masking=Masking(
                tuple(
                    choice("detect", word, DETECTORS) for file in files for word in listed(file.mask.detect)
                ),
                tuple(name for file in files for name in listed(file.mask.secrets)),
                tuple(name for file in files for name in listed(file.mask.fields)),
            ),
            users=users,
            tokens=tokens,
            servers=tuple({n: _server(s, n, t) for s in chain for n, t in s.file.servers.items()}.values()),
            webhooks=tuple(_webhooks(files)),
            tests=tuple(_tests(files[-1])),
        )


def _layers(chain: Sequence[_Source], workspace: str, home: str) -> tuple[Layer, ...]:
    layers: dict[str, Layer] = {}
    for source in chain:
        top = source is chain[-1]
        inherited: dict[str, ToolSettings] = {}
        for base in layers if top else source.bases:
            for tool, settings in layers[base].tools.items():
                inherited[tool] = tightened(inherited.get(tool), settings)
        with at(source.name):
            layer = build_layer(source.file, source.name, inherited, workspace=workspace, home=home, top=top)
        if source.file.preset and layer.agents and DEFAULT_AGENT not in layer.agents:
            from toolsluice.policy.preset import coding_tools

            names = tuple(tool.name for tool in coding_tools())
            layer = layer._replace(agents={**layer.agents, DEFAULT_AGENT: Agent(names, names)})
        layers[os.path.realpath(source.path or "")] = layer
    return tuple(layers.values())


def _users(chain: Sequence[_Source]) -> tuple[dict[str, User], dict[str, str]]:
    """A file that restates a user can drop roles and add attributes, and nothing else."""
    users: dict[str, User] = {}
    tokens: dict[str, str] = {}
    for source in chain:
        for name, table in source.file.users.items():
            if not name:
                raise PolicyError(f"{source.name}: a user's name is empty.")
            user = User(name, listed(table.roles), table.tenant, table.attrs)
            if base := users.get(name):
                user = User(name, base.roles & user.roles, base.tenant, {**user.attrs, **base.attrs})
            elif table.token_sha256:
                if table.token_sha256.lower() in tokens.values():
                    raise PolicyError(f"{source.name}: [users.{name}]: another user has the same token.")
                tokens[name] = table.token_sha256.lower()
            users[name] = user
    return users, tokens


def _store(source: _Source) -> str | None:
    store = source.file.store
    path = store and store.removeprefix("sqlite:///")
    return store if not path or path == "memory" or "://" in path else f"sqlite:///{source.locate(path)}"


def _server(source: _Source, name: str, table: ServerTable) -> Server:
    if bool(table.command) == bool(table.url):
        raise ValueError(f'[servers.{name}]: give either "command" or "url".')
    cwd = source.locate(table.cwd)
    return Server(
        name, tuple(table.command), table.url, table.env, table.headers, cwd, table.prefix, table.trust_hints
    )


def _webhooks(files: Iterable[PolicyFile]) -> Iterable[Webhook]:
    for table in (table for file in files for table in file.webhooks):
        events = tuple(
            choice("a webhook's event", event, WEBHOOK_EVENTS)
            for event in listed(table.events) or WEBHOOK_EVENTS
        )
        yield Webhook(table.url, table.secret_env, events, table.tenant)


def _tests(file: PolicyFile) -> Iterable[PolicyTest]:
    for number, test in enumerate(file.tests, 1):
        with at(f"test {number}"):
            expect = choice("expect", test.expect, VERDICTS)
        yield PolicyTest(
            test.name or f"test {number}", test.agent, test.user, test.tool, test.arguments, expect
        )


def _last(values: Iterable[T | None]) -> T | None:
    return next((value for value in reversed(list(values)) if value is not None), None)


def _verify(policy: Policy, file: PolicyFile, layer: Layer) -> None:
    if file.timezone is not None:
        from toolsluice.clock import time_zone

        time_zone(file.timezone)
    for number, (rule, table) in enumerate(zip(layer.rules, file.rules, strict=True), 1):
        if table.match or table.not_match:
            from toolsluice.policy.examples import verify_examples

            with at(f"rule {number}"):
                verify_examples(policy, rule, table)
        for agent in rule.agents if policy.agents and layer is policy.layers[-1] else ():
            require_known(f"rule {number}", "agent", agent, policy.agents)
    roles = {role for other in policy.layers for role in other.roles}
    tenants = {tenant for other in policy.layers for tenant in other.tenants}
    approving = {rule.approver_role for other in policy.layers for rule in other.rules if rule.approver_role}
    for name, user in file.users.items():
        for role in listed(user.roles) if roles else ():
            require_known(f"[users.{name}]", "role", role, roles | approving)
        if tenants and user.tenant:
            require_known(f"[users.{name}]", "tenant", user.tenant, tenants)
