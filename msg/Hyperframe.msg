# One part of a window, on its way from a link's sender to its receiver. A part fits in one IP packet.
# docs/guides/link.md says how the parts make up a window.

# Changes when the sender restarts.
uint32 stream
# Counts windows, so that a receiver can count the ones it missed.
uint64 sequence
# The size in bytes of the whole window, which is coded as a hyperframe stream.
uint32 size
# Parts count from 0. Some hold the bytes, and some hold parity from which lost ones are rebuilt.
uint32 part
uint32 part_count
# Whether the window repeats all the latched messages.
bool has_latched
uint8[] data
