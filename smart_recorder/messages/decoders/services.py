"""The message types that ROS 2 makes of a service or an action. For those, rosbag2 stores only the source file."""

import re

from smart_recorder.core.type_names import canonical_type

SECTION_END = re.compile(r"(?m)^[ \t]*---+[ \t\r]*$\n?")

_GOAL_ID = "unique_identifier_msgs/UUID goal_id\n"
_EVENT = "service_msgs/ServiceEventInfo info\n{0}_Request[<=1] request\n{0}_Response[<=1] response\n"
# By the end of a type's name: a section of the file, or a text to fill in with the name of the service or action.
PARTS: dict[str, dict[str, int | str]] = {
    "srv": {"Request": 0, "Response": 1, "Event": _EVENT},
    "action": {
        "Goal": 0,
        "Result": 1,
        "Feedback": 2,
        "FeedbackMessage": _GOAL_ID + "{0}_Feedback feedback\n",
        "SendGoal_Request": _GOAL_ID + "{0}_Goal goal\n",
        "SendGoal_Response": "bool accepted\nbuiltin_interfaces/Time stamp\n",
        "SendGoal_Event": _EVENT.replace("{0}", "{0}_SendGoal"),
        "GetResult_Request": _GOAL_ID,
        "GetResult_Response": "int8 status\n{0}_Result result\n",
        "GetResult_Event": _EVENT.replace("{0}", "{0}_GetResult"),
    },
}
_USED_BY_PARTS = """
MSG: unique_identifier_msgs/UUID
uint8[16] uuid
MSG: service_msgs/ServiceEventInfo
uint8 REQUEST_SENT=0
uint8 REQUEST_RECEIVED=1
uint8 RESPONSE_SENT=2
uint8 RESPONSE_RECEIVED=3
uint8 event_type
builtin_interfaces/Time stamp
char[16] client_gid
int64 sequence_number
"""


def generated_types(type_name: str, sections: list[str], used: str = "") -> str:
    """The ros2msg definition of a part of a service or an action, without any sections that are not given.

    It is empty for any other type.
    """
    found = re.fullmatch(r"(\w+)/(?:\w+/)*(srv|action)/([^\W_]+)_(\w+)", canonical_type(type_name))
    if not found or found[4] not in PARTS[found[2]]:
        return ""
    owner, texts = f"{found[1]}/{found[3]}", []
    for part, recipe in sorted(PARTS[found[2]].items(), key=lambda entry: entry[0] != found[4]):
        if isinstance(recipe, str) or recipe < len(sections):
            text = recipe.format(owner) if isinstance(recipe, str) else sections[recipe]
            texts.append(f"MSG: {owner}_{part}\n{text}\n")
    return "".join(texts) + used + _USED_BY_PARTS


def as_msg(type_name: str, definition: str) -> str:
    """A definition that does not start with a .srv or .action file is returned as it is."""
    own, heading, used = definition.partition("\nMSG:")
    sections = SECTION_END.split(re.sub(r"(?m)^(SRV|ACTION): .*", "", own))
    return (len(sections) > 1 and generated_types(type_name, sections, heading + used)) or definition
