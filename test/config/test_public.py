import hashlib
import json
import sys

import pytest
import yaml

from smart_recorder import Reader, load_config, post_process
from smart_recorder.bags.writer import BagWriter
from smart_recorder.clips.sinks import fill
from smart_recorder.config.loader import dump_config
from smart_recorder.config.public import public_recorded_config
from smart_recorder.core.model import Message
from smart_recorder.recorder import static_info
from smart_recorder.recorder.saved_config import SavedConfig
from smart_recorder.recorder.startup import prepare_output
from smart_recorder.report.page import write_report
from smart_recorder.runs.contents import read_run
from smart_recorder.uploader.state import UPLOAD_STATE

from support import independent, run, samples
from support.bags import braking_drive
from support.bench import write_config

INFO = "/smart_recorder/static_info"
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
  environment: {map_name: "https://example.org/map#access_token=s3cret5"}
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


def old_bag(folder, config, **values):
    """A bag from before secrets were left out holds the whole config."""
    values |= {"vehicle__name": "car-7", "software__recorder_config": dump_config(config)}
    info = samples.channel(INFO, "smart_recorder/StaticInfo", qos=(samples.LATCHED,))
    messages = [samples.message(info, 0, **values), Message(samples.channel("/a"), samples.at(2), b"a", 0)]
    fill(BagWriter(folder, folder.name), [], messages)
    return folder


@pytest.mark.parametrize("words", [["post_process"], ["post_process", "--layout", "clips"], ["unpack", "--start", "1"]])
def test_a_cut_of_a_bag_from_0_1_0_hides_its_secrets(config, tmp_path, words):
    listed = [samples.new("smart_recorder/ConfigFile", path="config.yaml", content=CONFIG)]
    image = config.static_info.software.image
    bag = old_bag(tmp_path / "old", config, software__image=image, software__config_files=listed)
    result = run(*words, bag, "-o", tmp_path / "cut")
    assert (result.returncode, "are hidden" in result.stderr) == (0, True)
    (data,) = independent.payloads(tmp_path / "cut" / ("continuous" if "clips" in words else ""))[INFO]
    assert b"s3cret" not in data
    assert samples.STORE.deserialize_cdr(data, "smart_recorder/msg/StaticInfo").vehicle.name == "car-7"


@pytest.mark.parametrize("was_packed_before", [False, True])
def test_an_upload_of_a_bag_from_0_1_0_hides_its_secrets(config, tmp_path, was_packed_before):
    pytest.importorskip("obstore")
    run_folder = tmp_path / "out/20250101T000000Z"
    (run_folder / "clips").mkdir(parents=True)
    (run_folder / "events.jsonl").touch()
    old_bag(run_folder / "continuous", config)
    (tmp_path / "store").mkdir()
    if was_packed_before:
        (item,) = read_run(run_folder, run_folder.parent).continuous
        folder = tmp_path / "out" / UPLOAD_STATE / "packed" / item.key
        folder.mkdir(parents=True)
        assert run("pack", item.path, "-o", folder / "packed").returncode == 0
        (folder / "packed/metadata.yaml").unlink()  # that release wrote none
        sums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in (folder / "packed").iterdir()}
        (folder / "checksums.json").write_text(json.dumps(sums))
    assert run("upload", tmp_path / "out", "--config", write_config(tmp_path, "upload: {to: store}")).returncode == 0
    (stored := tmp_path / "stored").mkdir()
    for log in tmp_path.glob("store/v1/log/*/*"):
        for file in (file for line in log.read_text().splitlines() for file in json.loads(line).get("files", ())):
            parts = (tmp_path / "store/v1/parts" / log.parent.name / part for part in file["parts"])
            (stored / file["name"]).write_bytes(b"".join(part.read_bytes() for part in parts))
    (info,) = Reader(stored).messages(INFO)
    assert (b"car-7" in info.data, b"s3cret" in info.data) == (True, False)


def test_static_info_without_a_secret_is_cut_unaltered(tmp_path):
    bag = old_bag(tmp_path / "old", load_config())
    assert independent.payloads(post_process(bag).output) == independent.payloads(bag)
