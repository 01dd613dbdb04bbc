# One window of a link, or one part of it. The parts' data, joined, is a hyperframe stream (docs/format.md).

std_msgs/Header header
# Changes when the sender restarts.
uint32 stream
# Counts windows, so that a receiver can count the ones it missed.
uint64 sequence
uint32 part
uint32 part_count
uint8[] data
