import subprocess
from xml.etree import ElementTree

from smart_recorder import __version__
from smart_recorder.core.processes import start_module

from support import ROOT


def test_a_checkout_in_the_current_folder_does_not_shadow_the_installation(tmp_path):
    (tmp_path / "smart_recorder").mkdir()
    (tmp_path / "smart_recorder/__init__.py").write_text("raise ImportError('the checkout')")
    child = start_module("smart_recorder.cli.main", ["--version"], cwd=tmp_path, stdout=subprocess.PIPE)
    assert (child.communicate()[0].decode().strip(), child.returncode) == (__version__, 0)


def test_package_xml_has_the_version_of_the_code():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == __version__
