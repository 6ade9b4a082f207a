import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import assert_all_sound, place, tokens, tracked
from tests.interface.source import ROOT

NAMED_PAGE = re.compile(r"(?<![\w/.-])(?:docs|benchmarks)/[\w/-]+\.md(?:#[\w-]+)?")


def links(page):
    for token in tokens(page):
        for part in token.children or [token]:
            if part.type in ("html_block", "html_inline"):
                targets = re.findall(r'\b(?:href|src)="([^"]*)"', part.content)
            else:
                targets = [part.attrs[name] for name in ("href", "src") if name in part.attrs]
            yield from ((place(page, token), target) for target in targets)


def anchors(page):
    """As GitHub makes them from the headings."""
    seen = Counter()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children if part.type in ("text", "code_inline"))
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def fault_of(page, target):
    parts = urlsplit(target)
    path = page.parent / unquote(parts.path) if parts.path else page
    if not path.exists():
        return f"{target} does not exist"
    if parts.fragment and path.suffix == ".md" and unquote(parts.fragment) not in anchors(path):
        return f"{target} names no heading"
    return None


def test_every_relative_link_leads_to_a_file_and_a_heading():
    assert_all_sound(
        (where, fault_of(page, target))
        for page in tracked("*.md")
        for where, target in links(page)
        if not urlsplit(target).scheme
    )


def test_every_page_that_the_source_names_exists():
    assert_all_sound(
        (path.relative_to(ROOT), fault_of(ROOT / "README.md", target))
        for path in tracked(":!*.md", ":!tests/releases/*/*")
        for target in NAMED_PAGE.findall(path.read_text(encoding="utf-8", errors="replace"))
    )


@pytest.mark.parametrize(
    ("target", "sound"),
    [("#its-pawl-up", True), ("a.md#its-pawl-up-1", True), ("a.md#its-pawl-up-2", False), ("b.md", False)],
)
def test_a_broken_link_is_told_from_a_sound_one(tmp_path, target, sound):
    (page := tmp_path / "a.md").write_text("# It's `pawl up`\n\n## It's *pawl* up\n")
    assert (fault_of(page, target) is None) == sound
