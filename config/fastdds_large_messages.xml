<?xml version="1.0" encoding="UTF-8"?>
<!--
  For clouds and images over Fast DDS, whose default 512 kB of shared memory they overflow. Set this in the
  environment of the publishers and of the recorder:

    export FASTRTPS_DEFAULT_PROFILES_FILE=$(ros2 pkg prefix smart_recorder)/share/smart_recorder/config/fastdds_large_messages.xml

  From Kilted on, the variable is FASTDDS_DEFAULT_PROFILES_FILE. On Humble it needs Fast DDS 2.6.10 or later.
  Each process then takes 64 MB of /dev/shm, except the recorder's own.

  Do not add a UDP transport here. ROS or Fast DDS adds one that obeys ROS_LOCALHOST_ONLY. A second one would
  ignore that variable, and each packet would be sent twice.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_messages" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
