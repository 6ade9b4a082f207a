"""Nothing here opens a connection or asks a name server."""

from ipaddress import ip_address

import pytest

from pawl.agent.web import guard
from pawl.agent.web.guard import Guard, Refused
from pawl.base.errors import BadInput
from pawl.store.access.network import Network, Search, host_of, parse_url

PRIVATE = (
    "127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0 127.0.0.1. \uff11\uff12\uff17.0.0.1 10.1.2.3 172.16.0.1 "
    "192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 "
    "[::1] [::] [::ffff:127.0.0.1] [::ffff:a00:1] [::127.0.0.1] [64:ff9b::a9fe:a9fe] [64:ff9b:1::1] "
    "[2002:7f00:1::] [2001::1] [fe80::1] [fec0::1] [fd00:ec2::254] [ff02::1]"
)


@pytest.fixture
def network(store):
    return Network(store)


def resolver(names):
    async def resolve(host):
        return [ip_address(each) for each in names[host]]

    return resolve


async def test_no_spelling_of_a_private_address_can_be_allowed_or_admitted(network):
    network.allow("*")
    for spelling in PRIVATE.split():
        with pytest.raises(BadInput, match="not a public address"):
            network.allow(spelling)
        with pytest.raises(Refused, match="private"):
            await Guard(network, resolver({})).admit(host_of(parse_url(f"http://{spelling}/")), 80)


async def test_a_name_is_admitted_only_if_all_its_addresses_are_public_and_not_pawls(network, monkeypatch):
    monkeypatch.setattr(guard, "own_addresses", lambda: [ip_address("8.8.4.4"), ip_address("2a00:1:2:3::1")])
    names = {
        "good.test": ["8.8.8.8", "2a00:1:2:4::1", "64:ff9b::808:808"],
        "mixed.test": ["8.8.8.8", "10.0.0.1"],
        "this-machine.test": ["::ffff:8.8.4.4"],
        "its-neighbour.test": ["2a00:1:2:3::2"],
        "temporal.test": ["9.9.9.9"],
        "alias.test": ["9.9.9.9"],
    }
    network.allow("*.test")
    checks = Guard(network, resolver(names), ["temporal.test"])
    assert await checks.admit("good.test", 443) == list(map(ip_address, names["good.test"]))
    for host in names.keys() - {"good.test"}:
        with pytest.raises(Refused, match="private"):
            await checks.admit(host, 443)
    # The resolver knows no such name, so looking it up would raise a `KeyError`.
    with pytest.raises(Refused, match=r"pawl network allow unlisted\.example"):
        await checks.admit("unlisted.example", 443)


def test_an_entry_allows_just_what_it_names(network):
    given = ["https://Example.COM./", "*.wiki.test", "bücher.test:8443"]
    assert list(map(network.allow, given)) == ["example.com", "*.wiki.test", "xn--bcher-kva.test:8443"]
    allowed = [
        ("example.com", 80),
        ("example.com", 443),
        ("a.b.wiki.test", 443),
        ("xn--bcher-kva.test", 8443),
    ]
    others = [
        ("example.com", 22),
        ("a.example.com", 80),
        ("example.com.x", 80),
        ("wiki.test", 80),
        ("awiki.test", 80),
    ]
    assert [each for each in allowed + others if network.rule_for(*each)] == allowed
    with pytest.raises(BadInput, match=r"by the entry \*\.wiki\.test"):
        network.deny("en.wiki.test")
    network.deny("EXAMPLE.com")
    assert network.rule_for("example.com", 443) is None


def test_what_is_not_a_public_host_or_a_bound_secret_is_refused(network, store):
    for given in (
        "",
        "localhost",
        "a b",
        "a.test/path",
        "a.test:99999",
        "me@a.test",
        "a*.test",
        "ftp://a.test",
        "[]@",
    ):
        with pytest.raises(BadInput):
            network.allow(given)
    store.vault.put("key", "open-sesame", ["host:b.test"])
    for host in ("a.test", "*.b.test"):
        with pytest.raises(BadInput, match="secret"):
            network.allow(host, "key")
    with pytest.raises(BadInput, match="--local"):
        network.set_search(Search(provider="searxng", url="http://localhost:8888"))
    assert (network.rules(), network.search()) == ({}, None)
