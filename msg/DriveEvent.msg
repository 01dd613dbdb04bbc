# Something a driver or a program noticed. header.stamp is when it happened, which may be well before it is sent.

uint8 CRITICAL=0
uint8 PROBLEM=1
uint8 DESIRED=2
uint8 OUT_OF_SCOPE=3

std_msgs/Header header
string event
uint8[] types
bool is_reportable
