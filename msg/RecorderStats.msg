# The recorder's cumulative counters, sent every second.

std_msgs/Header header
# The name of the run folder.
string run
# Changes when the recorder process restarts, and the counters with it.
string session
# Why the spool cannot be written; empty while it can.
string error
# Current faults that cause data to be lost.
string[] warnings
uint64 queued_bytes
TopicStats[] topics
