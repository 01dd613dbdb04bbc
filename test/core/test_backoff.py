from smart_recorder.core.backoff import Backoff


def test_the_wait_doubles_up_to_its_limit_and_stays_there():
    backoff = Backoff(first=0.5, longest=3)
    waits = [backoff.fail(now=0) for _ in range(2000)]
    assert waits[:4] == [0.5, 1, 2, 3]
    assert set(waits[4:]) == {3}


def test_an_attempt_is_due_after_the_wait_or_a_reset():
    backoff = Backoff(first=2, longest=60)
    backoff.fail(now=10)
    assert [backoff.is_due(now) for now in (11.9, 12)] == [False, True]
    backoff.reset()
    assert backoff.is_due(10)
    assert backoff.fail(now=10) == 2
