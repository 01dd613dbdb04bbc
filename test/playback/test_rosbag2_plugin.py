"""Our side of the rosbag2 storage plugin: the metadata.yaml, and the C++ cursor over the Python reader."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from smart_recorder import InputError, Message, Reader
from smart_recorder.clips.archive import ListedArchiveWriter
from smart_recorder.clips.sinks import fill

from support import ROOT, run, samples
from support.bags import braking_drive

LARGE = samples.channel("/large")
TEXT = samples.channel("/text", qos=(samples.LATCHED,))
SILENT = samples.channel("/silent")
# Three messages share each time, and together they take several of the reader's blocks.
MESSAGES = [
    Message(channel, samples.at(second), random.Random(3 * second + place).randbytes(size), samples.at(second) - place)
    for second in range(6)
    for place, (channel, size) in enumerate([(TEXT, 9), (LARGE, 400_000), (TEXT, 0)])
]
PYTHON_FIRST = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}


def listing(folder):
    return yaml.safe_load((folder / "metadata.yaml").read_text())["rosbag2_bagfile_information"]


def counts(metadata):
    return {t["topic_metadata"]["name"]: t["message_count"] for t in metadata["topics_with_message_count"]}


def printed(messages):
    return [f"{m.channel.topic} {m.time} {m.publish_time} {m.data.hex()}" for m in messages]


@pytest.fixture
def archive(tmp_path):
    fill(ListedArchiveWriter(tmp_path / "archive", codec="none", segment_size=500_000), [TEXT, LARGE, SILENT], MESSAGES)
    return tmp_path / "archive"


@pytest.fixture(scope="module")
def cursor(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    program = tmp_path_factory.mktemp("cursor") / "cursor"
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/native"]
    subprocess.run(["g++", *flags, ROOT / "test/support/cursor_driver.cpp", "-o", program], check=True)

    def move(*steps, environment=PYTHON_FIRST, **options):
        command = [program, *map(str, steps)]
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, **options)

    return move


def test_an_archive_is_listed_as_one_file_of_our_storage(archive):
    metadata = listing(archive)
    assert (metadata["storage_identifier"], metadata["relative_file_paths"]) == ("hyperframe", ["."])
    assert counts(metadata) == {"/text": 12, "/large": 6, "/silent": 0}
    assert metadata["starting_time"] == {"nanoseconds_since_epoch": samples.at(0)}
    assert metadata["duration"] == {"nanoseconds": 5 * 10**9}


def test_pack_and_repair_list_what_the_bag_listed(tmp_path):
    braking_drive(tmp_path / "bag")
    assert run("pack", tmp_path / "bag", "-o", tmp_path / "packed").returncode == 0
    assert run("repair", tmp_path / "packed", "-o", tmp_path / "repaired").returncode == 0
    assert counts(listing(tmp_path / "packed")) == counts(listing(tmp_path / "bag"))
    assert listing(tmp_path / "repaired") == listing(tmp_path / "packed")


def test_our_reader_needs_no_sound_metadata(archive):
    (archive / "metadata.yaml").write_text("{")
    assert printed(Reader(archive).messages()) == printed(MESSAGES)


def test_metadata_without_its_segments_is_no_recording(archive):
    for segment in archive.glob("*.hyf"):
        segment.unlink()
    with pytest.raises(InputError, match="is not a bag"):
        Reader(archive)


@pytest.mark.slow
class TestCursor:
    def test_it_gives_every_message_exactly(self, cursor, archive):
        result = cursor(archive, "rest")
        assert (result.returncode, result.stdout.splitlines()) == (0, printed(MESSAGES))

    def test_an_archive_without_metadata_is_described_alike(self, cursor, archive):
        stored = listing(archive)
        (archive / "metadata.yaml").unlink()
        output = cursor(archive, "metadata", "definition").stdout
        assert output.endswith(TEXT.definition)
        assert yaml.safe_load(output.removesuffix(TEXT.definition)) == stored

    def test_a_seek_goes_either_way_and_keeps_the_filter(self, cursor, archive):
        result = cursor(archive, "only", "/text", "seek", samples.at(4.5), "rest", "seek", samples.at(1), "next")
        assert result.stdout.splitlines() == printed([MESSAGES[15], MESSAGES[17], MESSAGES[3]])

    def test_a_new_filter_neither_repeats_nor_skips_messages_of_one_time(self, cursor, archive):
        result = cursor(archive, "next", "only", "/large", "next", "all", "rest")
        assert result.stdout.splitlines() == printed(MESSAGES)

    @pytest.mark.parametrize("harm", ["a flipped byte", "a missing last segment"])
    def test_damage_is_an_error_after_all_that_can_be_read(self, cursor, archive, harm):
        first, *_, last = sorted(archive.glob("*.hyf"))
        if harm == "a flipped byte":
            content = bytearray(first.read_bytes())
            content[200_000] ^= 1
            first.write_bytes(content)
        else:
            last.unlink()
        result = cursor(archive, "rest")
        assert (result.returncode, result.stdout.splitlines()) == (1, printed(Reader(archive, strict=False).messages()))
        assert "the recording is damaged" in result.stderr

    def test_a_reader_that_dies_is_an_error(self, cursor, archive, tmp_path):
        (tmp_path / "smart_recorder.py").write_text("raise SystemExit(0)")
        result = cursor(archive, "rest", environment=PYTHON_FIRST | {"PYTHONPATH": str(tmp_path)})
        assert result.returncode == 1
        assert "ended unexpectedly" in result.stderr

    def test_modules_in_the_working_directory_are_not_run(self, cursor, archive):
        (archive / "yaml.py").write_text("raise SystemExit(1)")
        assert cursor(".", "next", cwd=archive).stdout.splitlines() == printed(MESSAGES[:1])
