"""What a request binds, and who has answered it. The store keeps this encrypted."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from toolsluice.policy.decision import Needs
from toolsluice.user import User
from toolsluice.values import Arguments, Json


class Vote(NamedTuple):
    name: str
    roles: tuple[str, ...]
    vouched_by: Literal["application", "policy"] | None  # None: the name is only a label
    confirmed: bool = False


class Terms(NamedTuple):
    binding: str  # a digest of the tool's version, the bound arguments, the effects and the preview
    tool_version: str
    given: Arguments  # what passes the whole gate again when the call resumes
    needs: Needs
    warnings: tuple[str, ...]  # the gate's own reasons for a hard ask, as the person saw them
    hidden_paths: tuple[str, ...]  # masked in the log
    card: Mapping[str, Json]  # the fields of a `Request` that only the asking process can know
    votes: tuple[Vote, ...] = ()
    edited_by: str | None = None
    original: Arguments | None = None  # after an edit, the arguments that `binding` is of
    denied_by: str | None = None
    date_paths: tuple[str, ...] = ()  # an edit's "tomorrow" is fixed when it is typed,
    timezone: str | None = None  # in the session's time zone
    schema: Json = None  # the tool's input schema, for a process that checks an edit without the tool

    def answered_by(self) -> str:
        return self.denied_by or ", ".join(vote.name for vote in self.votes)

    def met(self, needs: Needs, requester: str | None, users: Mapping[str, User]) -> bool:
        """Whether the votes answer these needs. Roles that come from the policy are read as they are now."""
        counted = []
        for vote in self.votes:
            listed = users.get(vote.name) if vote.vouched_by == "policy" else None
            authenticated = vote.vouched_by == "application" or listed is not None
            if (
                (authenticated or not needs.login)
                and (needs.self_approval or vote.name != requester)
                and (vote.confirmed or not needs.confirmation)
            ):
                counted.append(listed.roles if listed else vote.roles)
        return all(sum(role is None or role in roles for roles in counted) >= n for n, role in needs.quorums)

    def as_json(self) -> dict[str, Json]:
        votes = [vote._asdict() for vote in self.votes]
        return self._asdict() | {"needs": self.needs._asdict(), "votes": votes}

    @classmethod
    def from_json(cls, fields: Json) -> "Terms":
        needs = Needs(**fields["needs"] | {"quorums": tuple(map(tuple, fields["needs"]["quorums"]))})
        return cls(**fields)._replace(needs=needs, votes=tuple(Vote(**vote) for vote in fields["votes"]))
