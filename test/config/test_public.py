import sys

import pytest
import yaml

from smart_recorder import load_config, post_process
from smart_recorder.config.loader import dump_config
from smart_recorder.config.public import public_recorded_config
from smart_recorder.recorder import static_info
from smart_recorder.recorder.startup import SavedConfig, prepare_output
from smart_recorder.report.page import write_report

from support.bags import braking_drive
from support.bench import write_config

MODULE = """
from dataclasses import dataclass
from smart_recorder import Firing, Trigger

@dataclass(kw_only=True)
class Pager(Trigger):
    key: str = ""
    signal: float = 0.0
    value: int = 0

    def on_message(self, now, message):
        self.value += 1
        if self.value == 2:
            raise OSError(f"{self.key} was refused")
        return Firing("paged") if self.value == 1 else None
"""
CONFIG = """
triggers: [{type: hard_brake}, {type: "pager:Pager", topic: /odom, key: s3cret1}]
on_clip: [echo, --token, s3cret2]
static_info:
  software: {image: "https://me:s3cret3@example.org/a?token=s3cret4", config_files: config.yaml}
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    (tmp_path / "pager.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    return load_config(write_config(tmp_path, CONFIG))


def test_static_info_has_the_triggers_and_no_secret(config):
    facts = static_info.gather(config, ros_distro="", rmw="")
    assert "s3cret" not in str(facts)
    assert yaml.safe_load(facts["software"]["recorder_config"])["triggers"][0]["threshold"] == 3.5
    assert public_recorded_config(dump_config(config)) == facts["software"]["recorder_config"]


def test_a_cut_has_no_secret_and_its_report_imports_no_trigger(config, tmp_path):
    result = post_process(braking_drive(tmp_path / "drive"), config=config)
    assert result.warnings == ["trigger Pager: raised OSError: HIDDEN was refused"]
    assert "s3cret" not in (result.output / "post_process.json").read_text()
    del sys.modules["pager"]
    write_report(result.output, tmp_path / "report.html")
    assert "pager" not in sys.modules
    assert "threshold 3.5" in (tmp_path / "report.html").read_text()


def test_only_its_owner_can_read_the_saved_config(config, tmp_path):
    output = prepare_output(config, tmp_path / "out")
    assert SavedConfig(config, output).save()
    assert output.saved_config.stat().st_mode & 0o077 == 0
