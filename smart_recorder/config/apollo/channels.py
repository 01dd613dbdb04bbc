"""Apollo's channels: which are small and which are large, and which ones its triggers watch."""

from fnmatch import fnmatchcase

CHASSIS = "/apollo/canbus/chassis"
DRIVE_EVENT = "/apollo/drive_event"

# The two lists of Apollo's smart recorder, in its channel_pool.cc.
_SMALL = {"/tf", "/tf_static"} | {
    f"/apollo/{name}"
    for names in (
        "canbus/chassis canbus/chassis_detail control control/pad drive_event guardian hmi/status",
        "localization/pose localization/msf_gnss localization/msf_lidar localization/msf_status",
        "monitor monitor/system_status navigation perception/obstacles perception/traffic_light",
        "planning prediction relative_map routing_request routing_response routing_response_history",
        "sensor/gnss/best_pose sensor/gnss/corrected_imu sensor/gnss/gnss_status sensor/gnss/heading sensor/gnss/imu",
        "sensor/gnss/ins_stat sensor/gnss/odometry sensor/gnss/raw_data sensor/gnss/rtk_eph sensor/gnss/rtk_obs",
        "data/recorder/status common/latency_records common/latency_reports",
    )
    for name in names.split()
}
_LARGE = (
    "/apollo/sensor/camera/*/compressed",
    "/apollo/sensor/*/PointCloud2",
    "/apollo/sensor/radar/front",
    "/apollo/sensor/radar/rear",
    "/apollo/sensor/conti_radar",
    "/apollo/sensor/delphi_esr",
    "/apollo/sensor/mobileye",
)


def apollo_is_large(topic: str, type_name: str) -> bool | None:
    """None for a channel that Apollo does not list, and for a ROS topic, whose type has a slash in its name."""
    if "/" in type_name:
        return None
    if topic in _SMALL:
        return False
    return any(fnmatchcase(topic, pattern) for pattern in _LARGE) or None
