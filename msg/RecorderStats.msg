# The recorder's cumulative counters, sent every second.

std_msgs/Header header
# The name of the run folder.
string run
# Changes when the recorder process restarts, and the counters with it.
string session
# Why the spool cannot be written; empty while it can.
string error
# Present faults that cost data.
string[] warnings
uint64 queued_bytes
TopicStats[] topics
