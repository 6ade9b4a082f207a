from substrate.repository import Repository
from workers.supervised import spawn


def test_f20_a_process_on_the_host_inherits_only_what_is_listed(store, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN", "ANY_NAME", "BASH_ENV"):
        monkeypatch.setenv(name, "sesame")
    monkeypatch.setenv("TZ", "Europe/Oslo")
    spawn(store.home, "child", ["env"], "", {}).wait()
    git, printing = Repository(store.home.repository), ("-c", "alias.e=!env", "e")
    for seen in (
        (store.home.logs / "child.log").read_text(),
        git.text(*printing),
        git.transfer(*printing, remedy=""),
    ):
        assert "TZ=Europe/Oslo" in seen and "sesame" not in seen
