<?xml version="1.0" encoding="UTF-8"?>
<!--
  The recorder's processes use this by themselves in place of fastdds_large_messages.xml. A message lies in its
  sender's shared memory, so a process that only receives large messages needs the long queue but not the 64 MB.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>long_queue</transport_id>
      <type>SHM</type>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="receive_by_shared_memory" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>long_queue</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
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
