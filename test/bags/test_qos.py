import pytest

from smart_recorder.bags.qos import format_qos, parse_qos
from smart_recorder.core.model import Qos

OFFERS = Qos(depth=3, durability=1, deadline=1_500_000_000), Qos(reliability=2)


def test_profiles_come_back_from_numbers_and_from_names():
    assert parse_qos(format_qos(OFFERS)) == OFFERS
    assert parse_qos(format_qos(OFFERS).replace("durability: 1", "durability: transient_local")) == OFFERS


def test_text_in_place_of_a_duration_is_refused():
    with pytest.raises(ValueError, match="invalid literal"):
        parse_qos(format_qos(OFFERS).replace("sec: 1\n", "sec: one\n"))
