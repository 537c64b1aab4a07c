"""Addresses are only classified here. Nothing is resolved or contacted."""

import pytest

from nbgate.policy.hosts import canonical_host, is_private
from nbgate.policy.rules.host_patterns import Hosts
from tests.policy.world import SHELL, rule


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("Example.ORG.", "example.org"),
        ("Bücher.example.org", "xn--bcher-kva.example.org"),
        ("straße.example.org", "xn--strae-oqa.example.org"),
        ("my_host", "my_host"),
        ("[2001:DB8:0::1]", "2001:db8::1"),
        *((odd, "127.0.0.1") for odd in ("127.1", "0x7F.1", "0177.0.0.1", "2130706433")),
        *((odd, "127.0.0.1") for odd in ("[::ffff:7f00:1]", "127.0.0.1.", "\uff11\uff127\u30021")),
    ],
)
def test_a_host_has_one_spelling(text, host):
    assert canonical_host(text) == host


@pytest.mark.parametrize(
    "text",
    ["", ".", "a..b", "a b", "a\n", "a/b", "a@b", "1.2.3.4.5", "256.0.0.1", "fe80::1%lo", "a" * 64],
)
def test_what_is_no_host_is_refused(text):
    with pytest.raises(ValueError, match="not a host"):
        canonical_host(text)


@pytest.mark.parametrize(
    "host",
    [
        *("localhost", "a.localhost", "0", "127.9.9.9", "10.0.0.1", "172.16.0.1", "192.168.0.1"),
        *("169.254.1.1", "100.64.0.1", "192.0.0.192", "224.0.0.1", "255.255.255.255", "::", "::1"),
        *("fe80::1", "fd00::1", "fec0::1", "ff0e::1", "::10.0.0.1", "::ffff:10.0.0.1"),
        *("64:ff9b::10.0.0.1", "2002:a00:1::", "2001::1"),
    ],
)
def test_these_are_not_public(host):
    assert is_private(canonical_host(host))


@pytest.mark.parametrize(
    "host",
    ["example.org", "notlocalhost", "93.184.216.34", "2606:2800::1", "64:ff9b::93.184.216.34"],
)
def test_these_may_be_public(host):
    assert not is_private(canonical_host(host))


@pytest.mark.parametrize(
    ("glob", "host", "covers", "names"),
    [
        ("*", "10.0.0.1", True, False),
        ("*.*", "a.example.org", True, False),
        ("[0-9]*", "10.0.0.1", True, False),
        ("10.*", "10.0.0.1", True, True),
        ("10.*", "10.example.org", False, False),
        ("*.bücher.example.org", "a.xn--bcher-kva.example.org", True, True),
        ("[0:0::1]", "::1", True, True),
    ],
)
def test_a_glob_with_nothing_fixed_in_it_names_no_host(glob, host, covers, names):
    assert (host in Hosts([glob]), Hosts([glob]).names(host)) == (covers, names)


@pytest.mark.parametrize(
    ("text", "decision"),
    [
        ('mode = "unrestricted"', "deny"),
        (rule("ask", host="*"), "deny"),
        (rule("allow", tool="shell"), "deny"),
        (rule("ask", host="10.0.0.1"), "ask"),
        (rule("allow", host="10.0.*"), "allow"),
    ],
)
def test_a_private_address_is_denied_unless_a_rule_names_it(world, text, decision):
    world.user(text)
    assert world.judge(SHELL, world.policy.connecting("10.0.0.1")).decision == decision


def test_a_profile_with_a_url_for_a_host_breaks_its_file(world):
    world.user('[credentials.lake]\nhosts = ["https://example.org"]')
    assert "nbgate.toml:2" in world.policy.refusal
    assert "bare name" in world.policy.refusal
