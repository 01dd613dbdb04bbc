<library path="smart_recorder_hyperframe_storage">
  <class name="hyperframe" type="smart_recorder::HyperframeStorage"
         base_class_type="rosbag2_storage::storage_interfaces::ReadOnlyInterface">
    <description>Reads the hyperframe archives, clips and segments of smart_recorder.</description>
  </class>
</library>
