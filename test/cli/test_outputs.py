"""Where outputs go, and what a verb says when the machine is at its limits."""

import os
import resource
import shutil
import subprocess

import pytest
import zstandard

from smart_recorder import InputError, Reader, load_config
from smart_recorder.core.draft import drafted
from smart_recorder.recorder.startup import prepare_output

from support import COMMAND, run, run_process
from support.bags import braking_drive

LATIN_1 = os.fsdecode(b"M\xfcnchen")


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "bag"
    braking_drive(path)
    return path


@pytest.mark.parametrize("verb", ["post_process", "pack", "unpack"])
def test_an_empty_folder_is_filled_and_stays_the_same_folder(bag, tmp_path, verb):
    (folder := tmp_path / "disk").mkdir(0o700)
    (folder / "lost+found").mkdir()
    (link := tmp_path / "link").symlink_to(folder)
    before, parent_before = folder.stat(), tmp_path.stat()
    assert run(verb, bag, "-o", link).returncode == 0
    assert (folder.stat().st_ino, folder.stat().st_mode) == (before.st_ino, before.st_mode)
    assert tmp_path.stat().st_mtime_ns == parent_before.st_mtime_ns  # so it need not be writable
    assert not list(folder.glob(".*"))
    assert run("verify", link).returncode == 0


def test_what_a_killed_process_left_in_the_folder_is_cleared(tmp_path):
    (left := tmp_path / ".smart_recorder.partial/draft" / tmp_path.name).mkdir(parents=True)
    (left / "half").touch()
    with drafted(tmp_path, None) as draft:
        (draft / "whole").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["whole"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError, match="already exists"), drafted(tmp_path, None) as draft:
        (draft / "a").write_text("ours")
        (tmp_path / "a").write_text("theirs")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "theirs"}


def test_a_folder_is_refused_in_the_place_of_one_file(bag, tmp_path):
    result = run("report", bag, "-o", tmp_path)
    assert result.returncode == 2
    assert "is a folder" in result.stderr


def test_a_bag_in_a_latin_1_folder_has_files_that_its_metadata_can_name(bag, tmp_path):
    assert run("unpack", bag, "-o", tmp_path / LATIN_1).returncode == 0
    assert "- M_nchen_0.mcap" in (tmp_path / LATIN_1 / "metadata.yaml").read_text()
    assert (tmp_path / LATIN_1 / "M_nchen_0.mcap").is_file()


def test_a_recording_refuses_a_folder_that_its_status_could_not_name(tmp_path):
    with pytest.raises(InputError, match="not a UTF-8 name"):
        prepare_output(load_config(None), tmp_path / LATIN_1)
    assert not list(tmp_path.iterdir())


def test_a_name_that_stdout_cannot_encode_is_escaped(bag, tmp_path):
    result = run_process("unpack", bag, "-o", tmp_path / "Köln", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0
    assert r"K\xf6ln" in result.stdout


def test_no_room_for_the_output_gives_one_line_with_its_path(bag, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = run_process("unpack", bag, "-o", tmp_path, preexec_fn=limit)
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].endswith(f"File too large: '{tmp_path}'")
    assert not list(tmp_path.iterdir())


def test_no_room_for_stdout_gives_one_line(bag):
    full = os.open("/dev/full", os.O_WRONLY)
    result = subprocess.run([*COMMAND, "info", bag], stdout=full, stderr=subprocess.PIPE, text=True)
    os.close(full)
    assert (result.returncode, result.stderr) == (2, f"smart_recorder: No space left on device, in: info {bag}\n")


@pytest.mark.parametrize("error", [MemoryError(), zstandard.ZstdError("Allocation error : not enough memory")])
def test_too_little_memory_is_not_damage(bag, tmp_path, monkeypatch, error):
    def fail(*_):
        raise error

    assert run("unpack", bag, "-o", tmp_path).returncode == 0  # which compresses with zstd
    monkeypatch.setattr(zstandard, "decompress", fail)
    result = run("verify", tmp_path)
    assert (result.returncode, result.stderr) == (2, f"smart_recorder: out of memory in: verify {tmp_path}\n")
    with pytest.raises(MemoryError):
        list(Reader(tmp_path).messages())


def test_help_leaves_out_the_processes():
    listed = {line.split()[0] for line in run("--help").stdout.splitlines() if line.startswith("  ")}
    assert "record" in listed
    assert not listed & {"recorder", "trigger", "restorer", "uploader", "demo_vehicle"}


def test_a_folder_that_a_kill_left_half_filled_is_no_recording_and_is_filled_anew(tmp_path, monkeypatch):
    (output := tmp_path / "output").mkdir()
    rename, killed = type(output).rename, tmp_path / "killed"

    def rename_and_copy(path, target):
        rename(path, target)
        if target.parent == output and not killed.exists():
            shutil.copytree(output, killed)

    monkeypatch.setattr(type(output), "rename", rename_and_copy)
    with drafted(output, None) as draft:
        for name in "a.hyf", "b.hyf":
            (draft / name).touch()
    result = run("verify", killed)
    assert (result.returncode, "only partly written" in result.stderr) == (2, True)
    with drafted(killed, None) as draft:
        (draft / "c.hyf").touch()
    assert [path.name for path in killed.iterdir()] == ["c.hyf"]
