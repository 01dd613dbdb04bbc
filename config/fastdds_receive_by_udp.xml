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
</profiles>
