# The demo's drive lasts 20 s, so its events' spans are short.
triggers:
  # 25 samples are one second of the drive, even where a slow machine cannot simulate it in real time.
  - {type: hard_brake, window_samples: 25, backward_time: 3, forward_time: 1}
  - {type: bumper_crash, backward_time: 2, forward_time: 1}
output: {min_free: null}
static_info:
  vehicle: {name: demo, model: simulated}
