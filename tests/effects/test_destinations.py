import socket
from email.utils import getaddresses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolsluice.effects.recipients import recipient_effects
from toolsluice.effects.urls import host_effects, url_effects


@pytest.mark.parametrize(
    "spelling", ["2130706433", "0x7f000001", "127.1", "0x7f.0.1", "0177.0.0.1", "10.258"]
)
def test_numeric_spellings_are_read_as_the_c_library_reads_them(spelling):
    (effect,) = url_effects(f"http://{spelling}/")
    assert effect.target == socket.inet_ntoa(socket.inet_aton(spelling))


@pytest.mark.parametrize(
    "host",
    "localhost a.localhost. 0 10.0.0.5 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 １２７.0.0.1 [::1] [::] "  # noqa: SIM905
    "[fe80::1%25eth0] [fd00::1] [::ffff:a00:5] [::10.0.0.5] [64:ff9b::a00:5] [2002:a00:5::] intranet "
    "db.internal printer.local".split(),
)
def test_private_addresses_are_guarded(host):
    assert url_effects(f"http://{host}/")[0].guarded == "a private address"


@pytest.mark.parametrize("host", ["example.com", "8.8.8.8", "[2606:4700::1]", "172.32.0.1", "例子.中国"])
def test_public_addresses_are_not(host):
    (effect,) = url_effects(f"http://{host}/")
    assert effect.allowable
    assert not effect.guarded


@pytest.mark.parametrize("url", ["http://010.0.0.1/", "https://faß.example/", "ftp://example.com/"])
def test_a_disputed_host_or_another_protocol_cannot_be_allowed(url):
    assert not url_effects(url)[0].allowable


def test_a_bare_host_keeps_its_port():
    assert [(each.target, each.allowable) for each in host_effects("Example.com", 22)] == [
        ("example.com:22", False)
    ]
    assert host_effects("a b")[0].kind == "opaque"


PIECES = [
    "a.example",
    "b.example",
    "/",
    "\\",
    "@",
    ":",
    "80",
    "#",
    "?",
    "%2f",
    ".",
    " ",
    "\t",
    "[",
    "]",
    ";",
    "。",
]


@settings(derandomize=True, max_examples=1000, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_an_allowable_url_has_the_same_host_for_a_browsers_parser(rest):
    from pydantic_core import Url

    effects = url_effects(f"https://{rest}")
    assert effects
    if all(effect.kind == "host" and effect.allowable for effect in effects):
        (effect,) = effects
        assert effect.target.removesuffix(f":{effect.port}") == Url(f"https://{rest}").host.rstrip(".")


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        (
            "a@example.com, b@other.example; c@example.com",
            ["a@example.com", "b@other.example", "c@example.com"],
        ),
        ('"boss@example.com" <x@other.example>', ["x@other.example"]),
        ('"Lin, Mei" <mei@Example.COM.>', ["mei@example.com"]),
        ("林梅 (销售) <mei@例子.中国>", ["mei@xn--fsqu00a.xn--fiqs8s"]),
        ("#general, +1 555 0100, @mei", ["#general", "+1 555 0100", "@mei"]),
        ("", []),
    ],
)
def test_every_address_counts_and_no_display_name(text, targets):
    assert [(effect.kind, effect.target) for effect in recipient_effects(text)] == [
        ("recipient", t) for t in targets
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a@example.com x@other.example",
        "a@example.com <x@other.example>",
        "a@example.com\r\nBcc: x@other.example",
        '"x@other.example"@example.com',
        "team: x@other.example;",
        "a@example.com (x@other.example)",
    ],
)
def test_an_unclear_recipient_is_opaque_and_deny_rules_see_each_address(text):
    effects = recipient_effects(text)
    assert effects[-1].hides == {"recipient"}
    assert "x@other.example" in [effect.target for effect in effects]


MAIL_PIECES = ["a@a.example", "b@b.example", "Mei", "<", ">", '"', ",", " ", "(", ")", "\\", ":", "@"]


@settings(derandomize=True, max_examples=1000, deadline=None)
@given(st.lists(st.sampled_from(MAIL_PIECES), max_size=7).map("".join))
def test_a_clear_list_holds_every_address_that_the_mail_library_finds(text):
    effects = recipient_effects(text)
    if all(effect.kind == "recipient" for effect in effects):
        theirs = {address.lower() for _, address in getaddresses([text]) if "@" in address.strip("@")}
        assert theirs <= {effect.target.lower() for effect in effects}
