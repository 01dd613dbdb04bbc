import re

import pytest

import smart_recorder
from smart_recorder.cli.main import VERBS

from support import ROOT
from support.bags import braking_drive
from support.bench import write_config
from support.docs import code_blocks

MANUAL = sorted(str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md"))
PAGES = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", *MANUAL]


@pytest.mark.parametrize("page", PAGES)
def test_every_config_example_loads(page, tmp_path, monkeypatch):
    (tmp_path / "my_triggers.py").write_text("".join(code_blocks("docs/reference/triggers.md", "python")))
    monkeypatch.syspath_prepend(tmp_path)
    for example in code_blocks(page, "yaml"):
        config = smart_recorder.load_config(write_config(tmp_path, example))
        assert config != smart_recorder.load_config()


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_its_heading(page):
    path = ROOT / page
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("page", PAGES)
def test_every_source_path_exists(page):
    paths = re.findall(
        r"`((?:smart_recorder|test|docs|benchmarks)/(?:[\w/]+(?:/|\.py|\.md))?)`", (ROOT / page).read_text()
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_index_links_to_every_page():
    index = (ROOT / "docs/README.md").read_text()
    assert [page for page in MANUAL if f"]({page.removeprefix('docs/')})" not in index] == ["docs/README.md"]


def test_the_recipes_name_what_the_code_defines():
    text = (ROOT / "CONTRIBUTING.md").read_text()
    mentions = re.findall(r"`(\w+)`\s+in\s+`([\w/]+\.py)`", text)
    assert mentions
    for name, path in mentions:
        assert re.search(rf"^(def |class )?{name}\b", (ROOT / path).read_text(), re.MULTILINE), f"{name} in {path}"


def test_the_architecture_lists_the_packages_in_the_order_of_their_layers():
    layers = re.search(r"^layers = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.DOTALL | re.MULTILINE)[1]
    table = (ROOT / "docs/internals/architecture.md").read_text().partition("## Code")[2]
    rows = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    assert re.findall(r"\w+", " ".join(rows)) == re.findall(r"\w+", layers)


def test_the_python_examples_run_and_the_page_names_the_whole_api(tmp_path, monkeypatch, capsys):
    braking_drive(tmp_path / "drive")
    monkeypatch.chdir(tmp_path)
    for example in code_blocks("docs/reference/python.md", "python"):
        exec(example, {})
    assert "hard_brake" in capsys.readouterr().out
    text = (ROOT / "docs/reference/python.md").read_text()
    assert [
        name for name in smart_recorder.__all__ if f"`{name}" not in text or not getattr(smart_recorder, name)
    ] == []


def test_ros2_run_has_every_verb():
    assert set((ROOT / "scripts/verbs.txt").read_text().split()) == set(VERBS)
