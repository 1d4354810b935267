"""Who is answering, and whose requests they may see."""

from typing import NamedTuple

from toolsluice.approvals.request import Label, Who
from toolsluice.approvals.terms import Vote
from toolsluice.errors import ApprovalError
from toolsluice.output.visible import visible
from toolsluice.policy.model import Policy
from toolsluice.user import User

MAX_NAME_CHARS = 256


class Person(NamedTuple):
    vote: Vote
    tenants: tuple[str | None, ...] | None  # None: an operator, who sees every tenant

    @property
    def name(self) -> str:
        return self.vote.name

    @property
    def authenticated(self) -> bool:
        return self.vote.vouched_by is not None

    def sees(self, tenant: str | None) -> bool:
        return self.tenants is None or tenant in self.tenants


def person(policy: Policy, by: Who) -> Person:
    """The application's user sees only their tenant. So does anyone to whom the policy gives one."""
    name = by.id if isinstance(by, User) else by.name if isinstance(by, Label) else by
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME_CHARS or visible(name) != name:
        raise ApprovalError(
            f"Say who answers: a User, or a printable name of up to {MAX_NAME_CHARS} characters."
        )
    if isinstance(by, User):
        return Person(Vote(name, tuple(sorted(by.roles)), "application"), (by.tenant,))
    listed = policy.users.get(name)
    tenants = (listed.tenant,) if listed and listed.tenant else None
    if listed is None or isinstance(by, Label):
        return Person(Vote(name, (), None), tenants)
    return Person(Vote(name, tuple(sorted(listed.roles)), "policy"), tenants)
