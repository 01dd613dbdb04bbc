from smart_recorder.recorder.restarts import BAD_INPUT, RestartPolicy


def test_the_delay_doubles_up_to_a_limit_and_a_healthy_life_resets_it():
    policy, now, delays = RestartPolicy("recorder", 0), 0, []
    for lifetime in (1, 1, 1, 1, 1, 1, 1, 30):
        delays.append(policy.delay_after_exit(-9, now + lifetime))
        now += lifetime + delays[-1]
    assert delays == [0.5, 1, 2, 4, 8, 10, 10, 0.5]


def test_only_a_refusal_at_the_first_start_is_final():
    assert RestartPolicy("recorder", 0).delay_after_exit(BAD_INPUT, 1) is None
    policy = RestartPolicy("recorder", 0)
    policy.delay_after_exit(-9, 1)
    assert policy.delay_after_exit(BAD_INPUT, 3) == 1
