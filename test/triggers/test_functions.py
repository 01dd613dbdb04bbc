"""`matches` and `inside`."""

import math
import random
import re

import pytest

from smart_recorder import InputError
from smart_recorder.triggers.expression.patterns import Pattern

from support import samples
from support.triggers import engine, fire

TEXT = samples.channel("/a")
POINT = samples.channel("/a", "geometry_msgs/Point")
L_SHAPE = "[(0, 0), (4, 0), (4, 1), (1, 1), [1, 4], (-0.5, 4)]"


def condition(when):
    return f"{{type: condition, topic: /a, when: {when!r}}}".replace("\\\\", "\\")


def random_pattern(rng, depth=0):
    atoms = ["a", "b", "A", " ", ".", r"\d", r"\w", "[^a]", "[a-b1]", r"\n", "é"]
    parts = []
    for _ in range(rng.randint(1, 3)):
        is_group = depth < 2 and rng.random() < 0.3
        atom = f"({random_pattern(rng, depth + 1)}|{random_pattern(rng, 2)})" if is_group else rng.choice(atoms)
        parts.append(atom + rng.choice(["", "", "*", "+", "?", "{2}", "{1,2}", "*?"]))
        parts.insert(rng.randint(0, len(parts)), rng.choice(["", "", "", "", "^", "$", r"\b"]))
    return "".join(parts)


def test_a_pattern_is_found_where_python_finds_it():
    rng = random.Random(1)
    for _ in range(400):
        text = rng.choice(["", "", "(?i)", "(?m)", "(?s)"]) + random_pattern(rng)
        pattern = Pattern(text)
        for _ in range(10):
            subject = "".join(rng.choices("aabB1 \né", k=rng.randint(0, 6)))
            assert pattern.is_in(subject) == bool(re.search(text, subject)), (text, subject)


def test_matches_takes_backslashes_as_they_are_typed():
    messages = [samples.message(TEXT, n, data=text) for n, text in enumerate(["xmotor 12", "left motor 12 lost"])]
    assert fire(condition(r'matches(msg.data, "\bmotor \d+")'), messages) == [1]


def test_a_pattern_that_would_backtrack_for_ever_is_a_fault_and_the_trigger_goes_on():
    triggers = engine(condition('matches(msg.data, "^(a|aa)+$")'))
    triggers.feed(samples.message(TEXT, 0, data="a" * 100 + "b"))
    assert "the pattern takes over" in triggers.faults["condition"]
    assert len(triggers.feed(samples.message(TEXT, 1, data="aaa")) + triggers.finish()) == 1


def test_repeats_side_by_side_do_not_multiply():
    assert Pattern(r"\w{8}(-\w{4}){3}-\w{12}[{(]{0,9999}").is_in("123e4567-e89b-12d3-a456-426614174000")


def test_a_huge_text_is_refused():
    triggers = engine(condition('matches(msg.data, "b")'))
    triggers.feed(samples.message(TEXT, 0, data="a" * 10**6))
    assert "more than 200000 steps" in triggers.faults["condition"]


@pytest.mark.parametrize(
    ("when", "complaint"),
    [
        ('matches(msg.data, "*lost*")', r"needs no \* at its start"),
        ('matches(msg.data, "(a")', "not a regular expression"),
        ('matches(msg.data, "a(?R)")', "not a regular expression"),
        ('matches(msg.data, "((a{999}){999}){999}")', "more than 5000 parts"),
        (f'matches(msg.data, "{"(" * 30}a{"){1,}" * 30}")', "more than 5000 parts"),
        ('matches(msg.data, "(){999999999}")', "more than 5000 parts"),
        ("matches(msg.data, msg.data)", "must be text in quotes"),
        ("matches(msg.data)", r"write matches\(text, pattern\)"),
        ("inside(msg.x, msg.y, [(0, 0), (1, 1)])", "three or more pairs"),
        ("inside(msg.x, msg.y, [0, 0, 1, 1, 2, 0])", "three or more pairs"),
    ],
)
def test_a_wrong_call_is_refused_with_the_config(when, complaint):
    with pytest.raises(InputError, match=complaint):
        engine(condition(when))


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [(0.5, 3, True), (3, 0.5, True), (2, 2, False), (-1, 1, False), (0.5, 1, True), (4, 1, True), (5, 0, False)],
)
def test_inside(x, y, expected):
    assert fire(condition(f"inside(msg.x, msg.y, {L_SHAPE})"), [samples.message(POINT, 0, x=x, y=y)]) == [0] * expected


def test_an_unknown_position_is_not_outside():
    assert fire(condition(f"not inside(msg.x, msg.y, {L_SHAPE})"), [samples.message(POINT, 0, x=math.nan)]) == []


@pytest.mark.parametrize("polygon", ["zone", "zone.polygon", "zone.polygon.points"])
def test_a_polygon_may_come_from_a_topic(polygon):
    points = [samples.new("geometry_msgs/Point32", x=x, y=y) for x, y in [(0, 0), (4, 0), (0, 4)]]
    messages = [samples.message(samples.channel("/zone", "geometry_msgs/PolygonStamped"), 0, polygon__points=points)]
    messages += [samples.message(POINT, 1, x=3, y=3), samples.message(POINT, 2, x=1, y=1)]
    entry = f"{{type: condition, inputs: {{at: /a, zone: /zone}}, when: 'inside(at.x, at.y, {polygon})'}}"
    assert fire(entry, messages) == [2]
