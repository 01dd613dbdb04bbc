import io
import sys

import pytest
import yaml
import zstandard
from mcap.reader import make_reader
from mcap.records import Chunk
from mcap.stream_reader import StreamReader

from smart_recorder.bags.formats import open_storage
from smart_recorder.bags.plugin.writer import load_rosbag2
from smart_recorder.bags.writer import BagWriter
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Message

from support import SECOND, independent, samples

TEXT = samples.channel("/text", qos=(samples.LATCHED,))


def write(folder, messages, **options):
    writer = BagWriter(folder, "bag", **options)
    for message in messages:
        writer.write(message)
    writer.close()
    return yaml.safe_load((folder / "metadata.yaml").read_text())["rosbag2_bagfile_information"]


def counting(count):
    return [samples.message(TEXT, n, data=str(n)) for n in range(count)]


def test_metadata_is_the_form_that_humble_reads(tmp_path):
    info = write(tmp_path, counting(3))
    qos = info["topics_with_message_count"][0]["topic_metadata"]["offered_qos_profiles"]
    (profile,) = yaml.safe_load(qos)
    assert (info["version"], len(profile), profile["durability"], profile["reliability"]) == (8, 9, 1, 1)
    reader = make_reader(io.BytesIO((tmp_path / "bag_0.mcap").read_bytes()))
    (channel,), (schema,) = reader.get_summary().channels.values(), reader.get_summary().schemas.values()
    assert channel.metadata["offered_qos_profiles"] == qos
    assert (reader.get_header().profile, schema.encoding, channel.message_encoding) == ("ros2", "ros2msg", "cdr")
    assert all(index.message_index_offsets for index in reader.get_summary().chunk_indexes)


def test_chunks_have_a_crc_and_zstd_level_one(tmp_path):
    write(tmp_path, [Message(TEXT, 1, samples.cloud(samples.wavy_points(30000)), 1)])
    with (tmp_path / "bag_0.mcap").open("rb") as file:
        (chunk,) = (record for record in StreamReader(file, emit_chunks=True).records if isinstance(record, Chunk))
    raw = zstandard.decompress(chunk.data)
    assert chunk.uncompressed_crc
    assert chunk.data == zstandard.compress(raw, 1) != zstandard.compress(raw, 3)


def test_splits_by_time(tmp_path):
    messages = counting(10)
    assert [file["message_count"] for file in write(tmp_path, messages, max_time=4 * SECOND)["files"]] == [4, 4, 2]
    assert independent.read_bag(tmp_path) == [("/text", m.time, m.data) for m in messages]


def test_splits_by_size(tmp_path):
    messages = [Message(TEXT, n, samples.cloud(samples.wavy_points(100_000, n)), n) for n in range(6)]
    assert len(write(tmp_path, messages, max_size=1_500_000)["files"]) == 3


def test_a_small_size_limit_holds_too(tmp_path):
    messages = [Message(TEXT, n, samples.cloud(samples.wavy_points(1000, n)), n) for n in range(60)]
    write(tmp_path, messages, max_size=100_000)
    assert max(file.stat().st_size for file in tmp_path.glob("*.mcap")) < 150_000


def test_a_topic_whose_qos_changes_is_read_whole(tmp_path):
    messages = counting(2) + [m._replace(channel=samples.channel("/text")) for m in counting(6)[2:]]
    write(tmp_path, messages[:4], max_time=3 * SECOND)
    write(tmp_path, messages[4:])
    assert len(independent.read_bag(tmp_path)) == 6


def test_a_bag_without_messages_opens(tmp_path):
    write(tmp_path, [])
    assert independent.read_bag(tmp_path) == []


def test_other_storage_without_rosbag2_py_is_refused_by_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbag2_py", None)
    with pytest.raises(InputError, match="storage 'sqlite3' needs rosbag2_py"):
        load_rosbag2("sqlite3", to_write=True)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_rosbag2_reads_what_we_write(tmp_path, storage):
    rosbag2 = pytest.importorskip("rosbag2_py")
    messages = counting(10)
    write(tmp_path, messages, storage=storage, max_time=4 * SECOND)
    reader = rosbag2.SequentialReader()
    reader.open(rosbag2.StorageOptions(uri=str(tmp_path)), rosbag2.ConverterOptions("", ""))
    found = []
    while reader.has_next():
        found.append(reader.read_next())
    assert found == [("/text", m.data, m.time) for m in messages]
    assert len(independent.read_bag(tmp_path)) == 10
    (channel,) = open_storage(next(tmp_path.glob("bag_0.*"))).counts
    assert channel.latched_publishers == 1
