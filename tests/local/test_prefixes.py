from dataclasses import replace

from pawl.local.drafts import Drafter
from pawl.local.prefixes import SNAPSHOTS_PER_PREAMBLE, PrefixCache, Snapshot

BASELINE, CANDIDATE, PROPOSER = (1, 2, 3), (1, 2, 4, 3), (7, 8)


def snapshot(preamble, *conversation):
    tokens = (*preamble, *conversation)
    return Snapshot(tokens, len(preamble), bytearray(len(tokens)))


def test_the_longest_shared_prefix_wins():
    cache = PrefixCache(100)
    assert cache.longest(BASELINE) == (None, 0)
    for kept in (snapshot(BASELINE, 10), wanted := snapshot(CANDIDATE, 10, 11), snapshot(CANDIDATE, 12)):
        cache.add(kept)
    assert cache.longest((*CANDIDATE, 10, 99)) == (wanted, 5)


def test_a_longer_conversation_replaces_its_beginning():
    cache = PrefixCache(100)
    cache.add(snapshot(BASELINE, 10))
    cache.add(longer := snapshot(BASELINE, 10, 11))
    assert cache.snapshots == [longer]


def test_many_episodes_do_not_evict_a_rarely_used_preamble():
    for budget in (12, 1000):
        cache = PrefixCache(budget)
        cache.add(snapshot(PROPOSER, 10))
        for question in range(100, 150):
            cache.add(snapshot(BASELINE, question))
            cache.add(snapshot(CANDIDATE, question))
        assert [cache.longest(p)[1] for p in (BASELINE, CANDIDATE, PROPOSER)] == [3, 4, 2]
        assert len(cache.snapshots) <= 2 * SNAPSHOTS_PER_PREAMBLE + 1
        assert sum(len(kept.state) for kept in cache.snapshots) <= budget


def test_the_oldest_preamble_goes_when_nothing_is_spare():
    cache = PrefixCache(7)
    for preamble in (PROPOSER, BASELINE, CANDIDATE):
        cache.add(snapshot(preamble))
    assert [kept.tokens for kept in cache.snapshots] == [BASELINE, CANDIDATE]


def test_a_snapshot_over_the_budget_evicts_nothing():
    cache = PrefixCache(4)
    cache.add(small := snapshot(PROPOSER))
    cache.add(snapshot(CANDIDATE, 10))
    assert cache.snapshots == [small]


def test_a_snapshot_serves_only_the_adapter_that_made_it():
    cache = PrefixCache(1000)
    cache.add(plain := snapshot(BASELINE, 10))
    for question in range(10, 20):
        cache.add(adapted := replace(snapshot(BASELINE, question, 11), adapter="a"))
    found = [cache.longest((*BASELINE, 19), adapter)[0] for adapter in (None, "a", "b")]
    assert found == [plain, adapted, None]
    cache.drop("a")
    assert cache.snapshots == [plain]


def test_the_drafter_continues_only_a_phrase_that_it_has_seen():
    drafter = Drafter()
    drafter.learn([1, 2, 3, 4, 5, 6, 7, 8], 0)
    assert drafter.guess([9, 1, 2, 3, 4]) == [5, 6, 7]
    assert drafter.guess([9, 9, 9, 2]) == []
