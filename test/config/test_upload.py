import pytest

from smart_recorder import InputError, load_config
from smart_recorder.config.loader import dump_config
from smart_recorder.config.public import public_config
from smart_recorder.recorder.startup import prepare_output

from support.bench import write_config


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((f"max_rate: {text}", 500_000) for text in ("500kB", "500kB/s", "0.5 MB / sec", "500KBps", "500k a second")),
        *((f"max_per_day: {text}", 2 * 10**9) for text in ("2GB", "2 GB/day", "2gb per day")),
        ("max_per_day: 10kB", 10_000),
        ("to: S3://fleet/My Robots/", "s3://fleet/My Robots"),
        ("to: az://fleet", "az://fleet"),
        ("to: file:///mnt/my%20store", "/mnt/my store"),
        ("to: ~/store/", "/home/me/store"),
        ("to: store", "{}/store"),
        ("to: ''", None),
    ],
)
def test_a_value_is_read_as_meant_and_survives_being_saved(tmp_path, monkeypatch, typed, meant):
    monkeypatch.setenv("HOME", "/home/me")
    key = typed.partition(":")[0]
    config = load_config(write_config(tmp_path, f"upload:\n  {typed}" + "\n  to: gs://fleet" * (key != "to")))
    assert getattr(config.upload, key) == (meant.format(tmp_path) if isinstance(meant, str) else meant)
    assert load_config(write_config(tmp_path, dump_config(config))).upload == config.upload
    assert "upload" not in public_config(config)


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("to: s3://me:s3cret@fleet/a", "line 2: .* from the environment"),
        ("to: s3://me:s3/cret@fleet/a", "line 2: .* from the environment"),
        ("to: az://fleet?sig=s3cret", "line 2: .* from the environment"),
        ("to: s3://localhost:9000/fleet", "line 2: .* AWS_ENDPOINT_URL"),
        ("to: https://example.org/fleet", "line 2: .* AWS_ENDPOINT_URL"),
        ("to: s3://fleet\n  secret_access_key: s3cret", "line 3: .* from the environment"),
        ("to: s3://fleet\n  AWS_SECRET_ACCESS_KEY=s3cret:", "line 3: .* from the environment"),
        *(
            (f"to: {to}", "line 2: .* s3://BUCKET")
            for to in ("ftp://a", "s3:/a", "s3://", "me@host:/a", "s3://a//b", "no")
        ),
        ("to: $HOME/store", "line 2: .* variable"),
        ("s3://me:s3cret@fleet", "line 2: .* its key 'to'"),
        ("max_rate: 1MB", "line 2: .* needs 'to'"),
        ("max_rate: 500", "line 2: .* add a unit"),
        ("max_per_day: 10", "line 2: .* add a unit"),
        *((f"max_rate: {rate}", "line 2: .* bits") for rate in ("4Mbit/s", "4 Mbps", "4Mb/s")),
        ("max_rate: 1GB/day", "line 2: .* a size"),
        ("to: out/store", "inside the output folder"),
    ],
)
def test_what_cannot_be_meant_is_refused_without_showing_a_credential(tmp_path, typed, complaint):
    with pytest.raises(InputError, match=complaint) as refusal:
        prepare_output(load_config(write_config(tmp_path, f"upload:\n  {typed}")), tmp_path / "out")
    assert "cret" not in str(refusal.value).replace(str(tmp_path), "")
