"""Against SeaweedFS. They are skipped unless `weed` is on the PATH."""

import random

import pytest

from support import run, s3, spec_store
from support.bench import Bench, write_config

pytest.importorskip("obstore")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not s3.WEED, reason="SeaweedFS is not installed")]


def test_a_real_server_behind_a_link_that_breaks(tmp_path, monkeypatch):
    bench = Bench(tmp_path, "topics: {large: [/large]}")
    bench.event(0, 1.2)
    for seed in range(14):
        bench.padding = random.Random(seed).randbytes(1_000_000)
        bench.advance(0.1)
    clips = bench.stop()

    def upload(to):
        return run("upload", bench.root, "--config", write_config(tmp_path, f"upload: {{to: {to}}}"))

    with s3.seaweedfs(tmp_path / "server") as port, s3.Relay(port) as relay:
        for name, value in s3.environment(relay.port).items():
            monkeypatch.setenv(name, value)
        result = upload("s3://missing/runs")
        assert result.returncode == 1 and "the bucket does not exist" in result.stderr
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            with monkeypatch.context() as patch:
                patch.setenv(name, "wrong")
                result = upload(f"{s3.BUCKET}/runs")
            assert result.returncode == 1 and "the store refuses the credentials" in result.stderr
        relay.cut_at = [7_000_000, 13_000_000]
        result = upload(f"{s3.BUCKET}/runs")
        assert result.returncode == 0, result.stderr
        store = s3.copy_to(tmp_path / "store", s3.direct(port, f"{s3.BUCKET}/runs"))
    spec_store.check_clips(store, clips, tmp_path / "check")
    size = sum(path.stat().st_size for path in store.glob("v1/parts/*/*"))
    assert not relay.cut_at and relay.sent < size + 2 * 4_100_000
    assert relay.received < 500_000  # the ETags were enough to check the parts
