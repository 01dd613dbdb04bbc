import re

import pytest

import smart_recorder
from smart_recorder.cli.main import VERBS

from support import ROOT
from support.bags import braking_drive
from support.bench import write_config
from support.docs import code_blocks

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES)
def test_every_config_example_loads(page, tmp_path, monkeypatch):
    (tmp_path / "my_triggers.py").write_text(*code_blocks("docs/triggers.md", "python"))
    monkeypatch.syspath_prepend(tmp_path)
    for example in code_blocks(page, "yaml"):
        config = smart_recorder.load_config(write_config(tmp_path, example))
        assert config != smart_recorder.load_config()


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", (ROOT / page).read_text())
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


def test_the_python_examples_run_and_the_page_names_the_whole_api(tmp_path, monkeypatch, capsys):
    braking_drive(tmp_path / "drive")
    monkeypatch.chdir(tmp_path)
    for example in code_blocks("docs/python.md", "python"):
        exec(example, {})
    assert "hard_brake" in capsys.readouterr().out
    text = (ROOT / "docs/python.md").read_text()
    assert [
        name for name in smart_recorder.__all__ if f"`{name}" not in text or not getattr(smart_recorder, name)
    ] == []


def test_ros2_run_has_every_verb():
    assert set((ROOT / "scripts/verbs.txt").read_text().split()) == set(VERBS)
