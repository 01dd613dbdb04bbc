import json
import os
import subprocess
import sys

import pytest

from smart_recorder.cli.apollo_flags import translate
from smart_recorder.offline.jobs import assign_outputs

from support import independent, run
from support.bags import braking_drive, fingerprint

APOLLO_CONFIG = """\ufeff# saved on Windows
segment_setting { size_segment: 1024 time_segment: 2 }
max_backward_time: 100
trigger_log_file_path: "/proc/no/such/folder"
reused_record_num: 7
triggers {
  trigger_name: "HardBrakeTrigger"
  enabled: true
  backward_time: 2.0
  forward_time: 1
  description: "a \\"hard\\" brake"
}
triggers { trigger_name: "SmallTopicsTrigger" enabled: false }
""".replace("\n", "\r\n")


def test_the_summary_gives_the_events_and_each_topics_share(tmp_path):
    result = run("post_process", braking_drive(tmp_path / "bag"))
    rows = [line.split() for line in result.stdout.splitlines()]
    assert (result.returncode, rows[0], rows[1][:3]) == (0, ["1", "event"], ["40.10", "s", "hard_brake"])
    assert ["/image", "large", "600", "351", "3.0", "MB", "1.8", "MB", "41%"] in rows
    assert "100%" in result.stderr


def test_it_needs_no_ros(tmp_path):
    code = "import sys; from smart_recorder.cli.main import main; main(); assert 'rclpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, "post_process", braking_drive(tmp_path / "bag")], check=True, cwd="/")
    assert len(independent.events(tmp_path / "bag_restored")) == 1


def test_bad_input_exits_2_with_one_line_and_damage_exits_1(tmp_path):
    result = run("post_process", tmp_path / "nothing")
    assert (result.returncode, result.stderr) == (2, f"smart_recorder: {tmp_path}/nothing does not exist\n")
    bag = braking_drive(tmp_path / "bag")
    os.truncate(bag / "bag.mcap", 2_500_000)
    result = run("post_process", bag)
    assert result.returncode == 1
    assert f"damage: {bag}/bag.mcap: byte " in result.stderr


def test_apollos_flags_and_config_work_without_a_verb(tmp_path):
    bag, config = braking_drive(tmp_path / "records"), tmp_path / "smart_recorder_config.pb.txt"
    config.write_bytes(APOLLO_CONFIG.encode())
    result = run(
        f"--source_records_dir={bag}/", "--smart_recorder_config_filename", config, "--real_time_trigger=false"
    )
    output = tmp_path / "records_restored"
    (event,) = independent.events(output)
    assert (result.returncode, event["description"], event["end"] - event["begin"]) == (0, 'a "hard" brake', 3e9)
    assert {topic: len(found) for topic, found in independent.payloads(output).items()} == {"/odom": 31, "/image": 31}
    assert len(list(output.glob("*.mcap"))) == 2
    assert (result.stderr.count("trigger log"), result.stderr.count("small_topics is disabled")) == (1, 1)


@pytest.mark.parametrize(
    ("words", "meaning"),
    [
        ("--source_records_dir=/a", "record --spool-dir=/a --output=/a_restored"),
        ("-real_time_trigger --restored_output_dir /b", "record --output=/b"),
        ("--noreal_time_trigger --source_records_dir /a --dry-run", "post_process /a --dry-run"),
        ("post_process --source_records_dir=/a --smart_recorder_config_filename=c", "post_process /a --config=c"),
    ],
)
def test_apollos_flags_in_each_spelling(words, meaning):
    assert translate(words.split()) == meaning.split()


@pytest.fixture
def fleet(tmp_path):
    good = [braking_drive(tmp_path / car / "drive") for car in ("car1", "car2")]
    (tmp_path / "bad.mcap").write_text("not a bag")
    return [good[0], tmp_path / "bad.mcap", good[1]]


def check_two_runs(fleet, output, *flags):
    first = run("post_process", *fleet, "-o", output, *flags)
    assert (first.returncode, first.stdout.splitlines()[-1]) == (2, "2 done, 0 skipped, 1 failed, 0 with damage")
    assert f"failed: {fleet[1]}" in first.stderr
    assert [len(independent.events(output / name)) for name in ("car1_drive", "car2_drive")] == [1, 1]
    before = fingerprint(output)
    braking_drive(fleet[1].with_name("repaired")).joinpath("repaired.mcap").replace(fleet[1])
    second = run("post_process", *fleet, "-o", output, *flags)
    assert (second.returncode, second.stdout.splitlines()[-1]) == (0, "1 done, 2 skipped, 0 failed, 0 with damage")
    assert fingerprint(output).items() > before.items()


def test_jobs_go_on_after_a_bad_bag_and_a_second_run_skips_what_is_finished(fleet, tmp_path):
    check_two_runs(fleet, tmp_path / "out", "--jobs", 2)
    other = run("post_process", *fleet, "-o", tmp_path / "out", "--config", "apollo")
    assert (other.returncode, other.stderr.count("another source or config")) == (2, 3)


def test_the_same_on_a_dask_cluster(fleet, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        check_two_runs(fleet, tmp_path / "out", "--scheduler", cluster.scheduler_address)
        result = run("backtest", *fleet, "--json", "--scheduler", cluster.scheduler_address)
    assert json.loads(result.stdout)["triggers"]["hard_brake"]["firings"] == 3


def test_a_pattern_that_also_matches_earlier_outputs_leaves_them_out(tmp_path):
    sources = [tmp_path / name for name in ("a", "a_restored", "b")]
    assert assign_outputs(sources, None) == {
        tmp_path / "a": tmp_path / "a_restored",
        tmp_path / "b": tmp_path / "b_restored",
    }


def test_a_source_keeps_its_output_and_its_damage_when_others_join(fleet, tmp_path):
    os.truncate(fleet[0] / "drive.mcap", 2_500_000)
    assert run("post_process", fleet[0], "-o", tmp_path / "out", "--jobs", 1).returncode == 1
    again = run("post_process", fleet[0], fleet[2], "-o", tmp_path / "out")
    assert (again.returncode, again.stdout.splitlines()[-1]) == (1, "1 done, 1 skipped, 0 failed, 1 with damage")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["car2_drive", "drive"]
