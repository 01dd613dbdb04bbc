import shutil

import pytest
import yaml

from smart_recorder import InputError, load_config
from smart_recorder.cli.main import main
from smart_recorder.config.loader import dump_config
from smart_recorder.recorder.startup import prepare_output

from support import ROOT, independent, samples
from support.bench import write_config
from support.triggers import fire


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("topics:\n  exclude: /a, /b/*", "topics: {exclude: [/a, /b/*]}"),
        ("topics: {small: ['/a,/b /c', '/cam[0,1]']}", "topics: {small: [/a, /b, /c, '/cam[0,1]']}"),
        ("link:\n  topics: /a, '/b'; \u201c/c\u201d", "link: {topics: [/a, /b, /c]}"),
        ("cpus:\n  packer: 0-2, 5 6", "cpus: {packer: [0, 1, 2, 5, 6]}"),
        ("on_clip: rsync -a {clip} '/my disk/'", "on_clip: [rsync, -a, '{clip}', /my disk/]"),
        ("on_clip: [rsync -a, {clip}, /mnt]", "on_clip: [rsync, -a, '{clip}', /mnt]"),
        ("static_info:\n hardware:\n  config_files: a, b", "static_info: {hardware: {config_files: [a, b]}}"),
        ("triggers:\n- type: emergency_mode\n  to: 4, 5", "triggers: [{type: emergency_mode, to: [4, 5]}]"),
    ],
)
def test_a_list_is_read_as_meant(tmp_path, typed, meant):
    assert load_config(write_config(tmp_path, typed)) == load_config(write_config(tmp_path, meant))


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("no", "no"),
        ("010", "010"),
        ("1:30", "1:30"),
        ("1.10", "1.10"),
        ("'a #3'", "a #3"),
        ("a # the name", "a"),
        ("a  #3", "a"),
    ],
)
def test_text_stays_as_typed(tmp_path, typed, name):
    config = load_config(write_config(tmp_path, f"static_info:\n  vehicle:\n    name: {typed}\n"))
    assert config.static_info.vehicle.name == name
    assert load_config(write_config(tmp_path, dump_config(config))) == config


def test_a_program_with_a_space_in_its_path_stays_one_word(tmp_path):
    (tmp_path / "my upload").touch()
    assert load_config(write_config(tmp_path, "on_clip: ./my upload")).on_clip == (str(tmp_path / "my upload"),)


@pytest.mark.parametrize(
    ("type_name", "keys", "values", "seconds"),
    [
        ("Int32", "from: 1, to: 4 5", [1, 5, 1, 4], [1, 3]),
        ("String", "from: auto, to: ['off, lost']", ["auto", "lost"], [1]),
        ("String", "from: auto, to: full stop", ["auto", "stop", "auto", "full stop"], [3]),
    ],
)
def test_values_are_split_as_their_field_allows(type_name, keys, values, seconds):
    channel = samples.channel("/mode", f"std_msgs/{type_name}")
    messages = [samples.message(channel, second, data=value) for second, value in enumerate(values)]
    assert fire(f"{{type: emergency_mode, topic: /mode, field: data, {keys}}}", messages) == seconds


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("topics:\n  exclude: /camera/", r"line 2: .* write /camera/\*"),
        ("topics:\n  exclude:\n  - /a\n  - /camera/.*", "line 4: .* not a regular expression"),
        ("topics:\n  exclude:\n    -/a\n    -/b", "line 3: .* a space after each dash"),
        ("privacy:\n  topic: /public\n  when: ! msg.data", "line 3: .* write 'not'"),
        ("privacy:\n  topic: /public\n  when: !msg.a or msg.b", "line 3: .* write 'not'"),
        ("triggers: []\nprivacy:\n", "line 2: 'privacy' has nothing under it"),
        ("\n", "is empty"),
        ("# The robot's con", "is empty"),
        ("---\n", "is empty"),
        ("static_info:\n  user:\n    entity: &co robots", "line 3: .* starts with '&'"),
        ("static_info:\n  vehicle:\n    name: rover #3", "line 3: .* at the '#'"),
        ("static_info:\n  vehicle:\n    name: rover # 3\n", "line 3: .* at the '#'"),
        ("static_info:\n  vehicle:\n    name: #3", "line 3: .* at the '#'"),
        ("static_info: {vehicle: {name: NULL}}", "line 1: 'name' is NULL"),
        ('static_info: {vehicle: {name: "a\\b"}}', "line 1: .* single quotes"),
        ("spool:\n  dir: None", "line 2: .* write null"),
        ("spool:\n  dir: ~", "line 2: .* write null"),
        ("trigger_log_file_path: off", "line 1: .* write null"),
        ("on_clip: None", "line 1: .* write null"),
        ("upload: {to: ~}", "line 1: .* write null"),
        ("max_clip_time: 1:30", "line 1: .* a number"),
        ("stop_timeout: 1\nstop_timeout: 2", "line 2: .* given twice"),
        ("topics:\n  exclude:/a", "line 2: .* a space after the colon"),
        ("topics:\n  exclude: */debug", "line 2: .* in quotes"),
        ("topics: {exclude: /a, /b}", r"line 1: .*\[brackets\]"),
        ("output: {max_size:2GB}", "line 1: .* a space after 'max_size'"),
        ("on_clip: tar c {clip} | nc host 1", "line 1: .* no shell"),
        ("spool:\n\twindow: 1", "line 2: .* not tabs"),
        ("max_size: 2GB", "line 1: .* under 'spool' and under 'output'"),
        ("spool: {colour: red}", "unknown key 'colour' in 'spool'; choose from dir"),
        ("triggers: [{type: collision}]", "'collision'; choose from"),
        ("output:\n  max_size: 200", "line 2: .* 200GB"),
        ("spool:\n  max_size: 0", "line 2: .* at least 100"),
        ("output:\n  min_free: 2", "line 2: .* 2GB"),
        ("output:\n  segment_size: 1024", "line 2: .* 1024MB"),
        ("spool:\n  max_queue: 256", "line 2: .* 256MB"),
        ("output:\n  min_free: 900000TB", "line 2: .* the whole disk"),
    ],
)
def test_what_cannot_be_meant_is_refused_by_line(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        prepare_output(load_config(write_config(tmp_path, text)), tmp_path / "out")


def test_small_sizes_survive_being_written_out(tmp_path):
    config = load_config(write_config(tmp_path, "spool: {segment_size: 4kB}\noutput: {min_free: 1kB}"))
    assert load_config(write_config(tmp_path, dump_config(config))) == config


@pytest.mark.parametrize("limit", [{"max_size": 200}, {"min_free": 10**18}])
def test_finish_ignores_a_saved_limit_that_cannot_be_meant(tmp_path, limit):
    output = shutil.copytree(ROOT / "test/restorer/golden/0.1.0_power_cut", tmp_path / "out")
    values = yaml.safe_load((output / ".state/config.yaml").read_text())
    values["output"] |= limit
    values["spool"]["max_size"] = 20
    values["topics"]["exclude"] = ["^/camera/.*"]
    write_config(output / ".state", yaml.safe_dump(values))
    assert main(["finish", str(output)]) == 0
    assert len(independent.clips(output)) == 2
