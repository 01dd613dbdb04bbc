import pytest

from smart_recorder.config.loader import dump_config, load_config
from smart_recorder.config.schema import Config
from smart_recorder.core.errors import InputError

from support import ROOT
from support.bench import write_config


def test_the_default_preset_states_the_defaults():
    assert load_config("default") == load_config() == Config()


@pytest.mark.parametrize("preset", sorted(path.stem for path in (ROOT / "config").glob("*.yaml")))
def test_a_preset_can_record_and_survives_being_written_out(tmp_path, preset):
    config = load_config(preset)
    config.check_pre_roll()
    assert load_config(write_config(tmp_path, dump_config(config))) == config


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("spool:\n  codec: fast\n  windw: 1", "line 3: unknown key 'windw' in 'spool'; the nearest is 'window'"),
        ("loops: 1", "unknown key 'loops' in the config; choose from"),
        ("upd: []", "unknown key 'upd' in the config; the nearest is 'udp'"),
        ("trigers: []", "line 1: unknown key 'trigers' in the config; the nearest is 'triggers'"),
        ("triggers:\n- type: hard_break", "line 2: unknown trigger type 'hard_break'; the nearest is 'hard_brake'"),
        ("triggers:\n- type: swerve\n  treshold: 1", "line 3: unknown key 'treshold' .* the nearest is 'threshold'"),
        ("triggers:\n- name: a", "line 2: a trigger needs a 'type'"),
        ("triggers:\n- {type: swerve, threshold: 0}", "line 2: 'threshold' is 0, but must be above 0"),
        ("triggers:\n- {type: swerve, backward_time: -1}", "line 2: 'backward_time' is -1, but must be from 0"),
        ("triggers:\n- {type: swerve, topic: a b}", "must be a topic name"),
        ("triggers:\n- {type: swerve, field: a..b}", "not a field path"),
        ("spool: {codec: lz4}", "'codec' is 'lz4', but must be one of none, zstd, fast"),
        ("spool: {max_size: lots}", "must be a size such as"),
        ("spool: {segment_size: 3GB}", "'segment_size' is 3GB, but must be from"),
        ("max_backward_time: 1,5", "'1,5', but must be a number"),
        ("max_backward_time: .nan", "must be a number"),
        ("max_backward_time: 1\nmax_backward_time: 2", "line 2: 'max_backward_time' is given twice"),
        ("spool:\n\twindow: 1", "line 2: not valid YAML"),
        ("- a", "must be a mapping"),
        ("spool: &a {<<: *a}", "nested too deeply"),
        pytest.param("#" * 2**21, "over the limit", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint) as caught:
        load_config(write_config(tmp_path, text))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_config(tmp_path, encoding):
    path = tmp_path / "config.yaml"
    path.write_bytes("static_info:\r\n  user: {driver: Zoë}\r\nmax_backward_time: 1e2\r\n".encode(encoding))
    config = load_config(path)
    assert (config.static_info.user.driver, config.max_backward_time) == ("Zoë", 100)


def test_another_encoding_is_refused(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_bytes("static_info: {user: {driver: Zoë}}".encode("cp1252"))
    with pytest.raises(InputError, match="not UTF-8"):
        load_config(path)


def test_text_stays_as_typed(tmp_path):
    info = load_config(
        write_config(tmp_path, "static_info: {vehicle: {name: 007, brand: no}, software: {commit: 12e345}}")
    )
    assert (info.static_info.vehicle.name, info.static_info.vehicle.brand) == ("007", "no")
    assert info.static_info.software.commit == "12e345"


@pytest.mark.parametrize(("text", "size"), [("64MB", 64e6), ("1.5 GB", 1.5e9), ("2GiB", 2**31), ("900000", 9e5)])
def test_sizes_take_units(tmp_path, text, size):
    assert load_config(write_config(tmp_path, f"output: {{max_size: {text}}}")).output.max_size == size


def test_paths_are_relative_to_the_file(tmp_path):
    assert load_config(write_config(tmp_path, "spool: {dir: ram}")).spool.dir == str(tmp_path / "ram")


def test_the_first_list_that_matches_wins(tmp_path):
    topics = load_config(write_config(tmp_path, "topics: {exclude: ['*/debug'], small: odom, large: ['/*']}")).topics
    assert not topics.records("/a/b/debug")
    assert not topics.is_large("/odom", "sensor_msgs/msg/Image", 10**6)
    assert topics.is_large("/camera/info", "std_msgs/msg/String", 1)


@pytest.mark.parametrize(
    ("type_name", "size", "large"),
    [("sensor_msgs/msg/Image", 1, True), ("a/msg/B", 16384, False), ("a/msg/B", 16385, True)],
)
def test_an_unlisted_topic_goes_by_its_type_and_first_message(type_name, size, large):
    assert Config().topics.is_large("/topic", type_name, size) == large


def test_a_pre_roll_that_the_spool_cannot_serve_is_an_error(tmp_path):
    config = load_config(write_config(tmp_path, "triggers: [{type: hard_brake, backward_time: 101}]"))
    with pytest.raises(InputError, match=r"hard_brake has backward_time 101 s.* 100 s"):
        config.check_pre_roll()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("\nmax_backwards_time: 1", "line 2: unknown key 'max_backwards_time'; the nearest is 'max_backward_time'"),
        ('triggers { trigger_name: "HardBreakTrigger" }', "the nearest is 'HardBrakeTrigger'"),
        ("max_backward_time: -1", r"pb\.txt: 'max_backward_time' is -1.0, but must be"),
        ("triggers {", "line 1: "),
    ],
)
def test_a_mistake_in_an_apollo_config_is_named(tmp_path, text, complaint):
    (tmp_path / "a.pb.txt").write_text(text)
    with pytest.raises(InputError, match=complaint):
        load_config(tmp_path / "a.pb.txt")
