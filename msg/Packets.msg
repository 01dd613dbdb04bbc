# A batch of UDP datagrams, as they arrived. header.stamp is the first one's receive time.

std_msgs/Header header
# Where they were received.
string address
uint16 port
# The next four arrays have one entry for each datagram: the kernel's receive time in nanoseconds, the sender's
# address and port, and the payload's size.
int64[] times
# IPv4, with the first octet in the highest byte.
uint32[] sender_addresses
uint16[] sender_ports
uint32[] sizes
# The payloads, one after another.
uint8[] data
