import pytest

from smart_recorder.store import client
from smart_recorder.store.causes import cause_of
from smart_recorder.store.client import Store, StoreError

from support import run
from support.bucket import refusal, serving

pytest.importorskip("obstore")


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        yield server


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_slow_link_may_take_longer_than_a_stall(bucket, monkeypatch, direction):
    monkeypatch.setattr(client, "STALL", 1.0)
    content, bucket.pause = bytes(3_000_000), 0.01
    if direction == "up":
        Store(bucket.url).put("key", content)
        assert (bucket.root / "key").read_bytes() == content
    else:
        (bucket.root / "key").write_bytes(content)
        assert Store(bucket.url).get("key", limit=len(content)) == content


@pytest.mark.parametrize("size", [None, 10, 3_000_000])
def test_a_stall_ends_a_request(bucket, monkeypatch, size):
    monkeypatch.setattr(client, "STALL", 0.2)
    (bucket.root / "key").write_bytes(bytes(100_000))
    store, bucket.pause = Store(bucket.url, to_upload=True), 5
    with pytest.raises(StoreError, match="cannot be reached"):
        store.put("key", bytes(size)) if size else store.get("key", limit=100_000)


@pytest.mark.parametrize(
    ("status", "code", "said"),
    [
        (403, "InvalidObjectState", "archived"),
        (429, "TooManyRequests", "fewer requests"),
        (403, "AccountProblem", "AccountProblem"),
        (400, "KMS.DisabledException", "KMS.DisabledException"),
        (404, "NoSuchBucket", "the bucket does not exist"),
    ],
)
def test_an_error_gives_the_stores_own_cause(bucket, status, code, said):
    bucket.refuse = lambda _: refusal(status, code, "Its own words.")
    with pytest.raises(StoreError, match=rf"^[^\n]*{said}[^\n]*: Its own words\.\)$"):
        Store(bucket.url, to_upload=True).get("key", limit=1)


def test_the_proxy_of_the_environment_is_used(bucket, monkeypatch):
    monkeypatch.setenv("AWS_PROXY_URL", f"http://127.0.0.1:{bucket.server_port}")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1")
    Store(bucket.url).put("key", b"")
    assert bucket.requests == [("PUT", "http://127.0.0.1:1/fleet/key")]


def test_a_certificate_from_the_future_is_a_wrong_clock():
    assert "clock" in cause_of("error sending request\nerror: InvalidCertificate(\n NotValidYetContext { time: 0 }")


def test_a_checksum_is_sent_only_to_a_bucket_that_asks_for_it(bucket):
    store = Store(bucket.url, to_upload=True)
    bucket.refuse = lambda request: request.headers["x-amz-checksum-sha256"] and refusal(400, "InvalidArgument", "")
    store.put("plain", b"a")
    asks = "Content-MD5 OR x-amz-checksum- HTTP header is required for Put Object requests with Object Lock parameters"
    bucket.refuse = lambda request: (
        not request.headers["x-amz-checksum-sha256"] and refusal(400, "InvalidRequest", asks)
    )
    store.put("small", b"a", replace=False)
    store.put("large", bytes(100_000))
    assert [path for _, path in bucket.requests] == [f"/fleet/{key}" for key in ("plain", "small", "small", "large")]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("AWS_ENDPOINT_URL", text) for text in ("127.0.0.1:9000", "", "http://", "http://127.0.0.1:port")),
        *(("AWS_ENDPOINT_URL", text) for text in ("http://127.0.0.1:1\r", '"http://127.0.0.1"', "http://127.0.0.256")),
        ("AWS_REGION", "us-east-1\n"),
        ("AWS_ACCESS_KEY_ID", "dummy\r"),
    ],
)
def test_a_malformed_environment_gets_one_line(bucket, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    result = run("events", bucket.url)
    assert (result.returncode, result.stderr.count("\n"), name in result.stderr) == (2, 1, True)
