# One topic's counters since the recorder process started.
# received = written + dropped + queued

string topic
string type
bool large
uint64 received
# In the spool.
uint64 written
# Received, then discarded because memory or the disk could not keep up.
uint64 dropped
# On the way to the spool.
uint64 queued
# Sent but never received: lost in DDS, or by the kernel for UDP.
uint64 lost
uint64 received_bytes
# After compression.
uint64 written_bytes
