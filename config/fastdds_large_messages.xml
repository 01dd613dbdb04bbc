<?xml version="1.0" encoding="UTF-8"?>
<!--
  For clouds and images over Fast DDS. With its default 512 kB of shared memory, about a tenth of large best-effort
  messages never reach any subscriber. Set this in the environment of the publishers and of the recorder:

    export FASTRTPS_DEFAULT_PROFILES_FILE=$(ros2 pkg prefix smart_recorder)/share/smart_recorder/config/fastdds_large_messages.xml

  From Kilted on, the variable is FASTDDS_DEFAULT_PROFILES_FILE.
  Each process then takes 64 MB of /dev/shm. UDP stays on, so other machines are reached as before.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize>
      <segment_size>67108864</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>network</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_messages" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>network</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
