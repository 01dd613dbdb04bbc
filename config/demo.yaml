# The demo's drive lasts 20 s, so its events' spans are short.
triggers:
  - {type: hard_brake, backward_time: 2, forward_time: 1}
  - {type: bumper_crash, backward_time: 2, forward_time: 1}
output: {min_free: null}
static_info:
  vehicle: {name: demo, model: simulated}
