import json

import numpy as np
import pytest

from smart_recorder import Reader
from smart_recorder.convert.packing import pack
from smart_recorder.hyperframe.records import RecordType
from smart_recorder.hyperframe.segment.reader import SegmentReader

from support import SECOND, run, samples
from support.bags import write_bag
from support.bench import Bench

SENSOR = samples.channel("/sensor", "sensor_msgs/Range")
DELAY = 0.004


def recording(folder, stamp_of, seconds=60, rate=10, seed=0):
    """Each message is measured at a known moment, and arrives DELAY and up to 20 ms more after it."""
    moments = np.arange(seconds * rate) / rate
    arrivals = np.maximum.accumulate(moments + DELAY + np.random.default_rng(seed).uniform(0, 0.02, len(moments)))
    stamps = [samples.stamp(round(stamp_of(moment) * SECOND)) for moment in moments]
    write_bag(folder, [samples.message(SENSOR, t, header__stamp=s) for t, s in zip(arrivals, stamps, strict=True)])
    return moments


def errors(path, moments):
    reader = Reader(path)
    return np.abs([(reader.times(m).corrected - samples.START) / SECOND for m in reader.messages()] - moments - DELAY)


@pytest.mark.parametrize(("rate", "seed"), [(10, 0), (10, 1), (10, 2), (100, 3)])
def test_corrected_times_are_within_a_millisecond_after_a_minute(tmp_path, rate, seed):
    moments = recording(tmp_path / "bag", lambda moment: 500 + moment * (1 + 50e-6), rate=rate, seed=seed)
    pack(tmp_path / "bag", tmp_path / "packed", "fast")
    assert any(SegmentReader(*(tmp_path / "packed").glob("*.hyf")).scan().records_of(RecordType.SENSOR_CLOCKS))
    assert max(errors(tmp_path / "bag", moments).max(), errors(tmp_path / "packed", moments).max()) < 0.001


@pytest.mark.parametrize("step", [37, -0.5])
def test_a_step_of_the_sensors_clock_and_a_lone_wild_stamp_spoil_nothing(tmp_path, step):
    moments = recording(tmp_path / "bag", lambda t: 500 + t * (1 - 50e-6) + step * (t > 70.45) + 900 * (t == 20), 140)
    assert np.delete(errors(tmp_path / "bag", moments), 200).max() < 0.001


@pytest.mark.parametrize(
    ("start", "drift", "synchronised"),
    [(samples.START / SECOND, 0, True), (samples.START / SECOND, 50e-6, False), (9, 0, False)],
)
def test_info_says_whether_a_sensor_looks_synchronised(tmp_path, start, drift, synchronised):
    recording(tmp_path / "bag", lambda moment: start + moment * (1 + drift))
    clock = json.loads(run("info", tmp_path / "bag", "--json").stdout)["topics"]["/sensor"]["clock"]
    assert (clock["synchronised"], clock["drift_ppm"]) == (synchronised, pytest.approx(-drift * 1e6, abs=10))


def test_the_recorder_stores_its_estimates_in_the_spool(tmp_path):
    bench = Bench(tmp_path)
    for _ in range(5):
        bench.publish(SENSOR, samples.cdr(SENSOR.type, header__stamp=samples.stamp(bench.now - 7 * SECOND)))
        bench.advance(1)
    bench.stop()
    *_, record = SegmentReader(bench.output.segments()[-1]).scan().records_of(RecordType.SENSOR_CLOCKS)
    assert record.body["topics"]["/sensor"][-1]["offset"] == 7.1 * SECOND
