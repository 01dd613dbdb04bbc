<?xml version="1.0" encoding="UTF-8"?>
<!--
  The recorder's processes use this by themselves when Fast DDS has its default settings. They offer publishers only
  a UDP address, so messages wait in the recorder's socket buffer and not in the publisher's 512 kB of shared memory.
  Fast DDS fills in the address and the port. The transports and discovery stay as ROS sets them.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="receive_by_udp" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList>
        <locator>
          <udpv4/>
        </locator>
      </defaultUnicastLocatorList>
    </rtps>
  </participant>
  <!-- All is as ROS sets it, except that a reader frees a message's buffer once it is taken. -->
  <data_reader profile_name="frees_its_buffers" is_default_profile="true">
    <qos><data_sharing><kind>OFF</kind></data_sharing></qos>
    <historyMemoryPolicy>DYNAMIC</historyMemoryPolicy>
  </data_reader>
  <data_writer profile_name="as_in_ros" is_default_profile="true">
    <qos><data_sharing><kind>OFF</kind></data_sharing></qos>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_writer>
</profiles>
