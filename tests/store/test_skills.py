import pytest

from pawl.base.errors import BadInput
from pawl.store.versions import skills
from tests.support.samples import skill

FULL = """---
name: report
description: >
  Write the weekly report.
  Use it on Fridays.
license: MIT
allowed-tools: Bash(git:*) Read
metadata:
  version: 1.10
---
# Steps

---
One.
"""


@pytest.mark.parametrize(
    "saved",
    [FULL.encode(), FULL.replace("\n", "\r\n").encode("utf-16"), f"\n{FULL}".encode("utf-8-sig")],
    ids=["plain", "notepad", "blank line first"],
)
def test_a_skill_is_read_as_people_save_it(tmp_path, saved):
    (tmp_path / "downloaded.md").write_bytes(saved)
    found, snapshot = skills.load(tmp_path / "downloaded.md")
    assert found == skills.Skill("report", "Write the weekly report. Use it on Fridays.")
    assert snapshot.files["SKILL.md"].strip() == FULL.strip()


def test_only_a_skills_own_folder_is_taken_and_what_is_left_out_is_named(tmp_path):
    for folder in (tmp_path / "report", tmp_path / "Downloads"):
        (folder / ".git").mkdir(parents=True)
        (folder / "SKILL.md").write_text(FULL)
        (folder / "notes.md").write_text("More.")
        (folder / "logo.png").write_bytes(b"\x89PNG")
        (folder / "link").symlink_to("notes.md")
    _, own = skills.load(tmp_path / "report/SKILL.md")
    assert (set(own.files), set(own.refused)) == ({"SKILL.md", "notes.md"}, {".git", "logo.png", "link"})
    assert set(skills.load(tmp_path / "Downloads/SKILL.md")[1].files) == {"SKILL.md"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Just do it.", "must begin with its name and description"),
        (skill(more="model: large\n"), "unknown key 'model'"),
        (skill(more="description: Again.\n"), "gives a key twice"),
        (skill(more="license: this: that\n"), "not valid YAML, on line 4"),
        (skill(more="license:\u00a0MIT\n"), "Line 4 of SKILL.md has the invisible character U.00A0"),
        (skill(more="license: [a, b]\n"), "license of SKILL.md as text"),
        (skill(more="metadata: {a: [b]}\n"), "must map keys to text"),
        (skill(more=f"license: {'[' * 3000}\n"), "not valid YAML"),
        (skill(more=f"compatibility: {'x' * 501}\n"), "at most 500 characters"),
        (skill(name="Weekly--Report"), "cannot name a skill"),
        (skill(name="other"), "gives the name other, but the skill is report"),
        (skill(body=" "), "has no instructions"),
        (skill(body="x" * 40_000), "may have 40,000"),
        ("---\nname: report\n---\nGo.", "has no description"),
    ],
    ids=lambda value: value[-20:],
)
def test_f24_a_skill_that_breaks_the_format_is_refused_with_the_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        skills.check("report", {"SKILL.md": text})
