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
</profiles>
