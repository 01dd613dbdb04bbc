"""How one of our launch files stands in the launch that runs it: alone or included, and in which group."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

import launch.logging
from launch import LaunchContext, LaunchDescription, LaunchDescriptionEntity
from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    PopLaunchConfigurations,
    PushLaunchConfigurations,
)
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions

from smart_recorder.core.errors import InputError

_INHERITED = ("use_sim_time",)  # by convention, one value holds for a whole launch


class Scope:
    """It keeps what the group around it has set, since launch has left that group by the time a node is restarted."""

    def __init__(self, context: LaunchContext, own: LaunchDescription, defaults: Mapping[str, str | None]) -> None:
        self._logger = launch.logging.get_logger("smart_recorder")
        self.environment = dict(context.environment)
        self.configurations: dict[str, Any] = {key: copy(value) for key, value in context.launch_configurations.items()}
        launched: Any = getattr(context.get_locals_as_dict().get("event"), "launch_description", None)
        include = _find_include(launched, own) if launched else None
        self.is_alone = launched is own or (include is not None and list(launched.entities) == [include])
        if include and not self.is_alone:
            names = (normalize_to_list_of_substitutions(name) for name, _ in include.launch_arguments)
            given = {perform_substitutions(context, name) for name in names}
            for name, default in defaults.items():
                if name not in (*given, *_INHERITED) and default not in (None, self.configurations[name]):
                    self._logger.info(f"the including file's '{name}' is not used, since the include does not pass it")
                    self.configurations[name] = default

    def enter(self, action: Any) -> list[Any]:
        """Runs the action as if it stood in the group."""

        def restore(context: LaunchContext) -> None:
            context.launch_configurations.clear()
            context.launch_configurations.update(self.configurations)

        return [PushLaunchConfigurations(), OpaqueFunction(function=restore), action, PopLaunchConfigurations()]

    def fail(self, error: Exception) -> None:
        """Raising is the only way to make `ros2 launch` exit 1, but it also stops every other node."""
        if self.is_alone:
            raise error
        self._logger.error(f"{error}; the rest of the launch goes on")


def describe(
    arguments: Sequence[tuple[str, str | None, str]], actions: Callable[[LaunchContext, Scope], list[Any]]
) -> LaunchDescription:
    """Each argument has a name, a default and a description. The defaults do not leak into an including file."""

    def start(context: LaunchContext) -> list[Any]:
        scope = Scope(context, description, {name: default for name, default, _ in arguments})
        try:
            return actions(context, scope)
        except (InputError, OSError) as error:
            scope.fail(error)
            return []

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text) for name, default, text in arguments
    ]
    description = LaunchDescription(
        [PushLaunchConfigurations(), *declared, OpaqueFunction(function=start), PopLaunchConfigurations()]
    )
    return description


def _find_include(entity: LaunchDescriptionEntity, own: LaunchDescription) -> IncludeLaunchDescription | None:
    """Finds the include of our file, which alone tells its arguments from those of the including file.

    Launch keeps no record of what a function returns, so an include that an OpaqueFunction made is not found.
    """
    children = list(entity.describe_sub_entities())
    if isinstance(entity, IncludeLaunchDescription) and own in children:
        return entity
    for _, conditional in entity.describe_conditional_sub_entities():
        children.extend(conditional)
    return next(filter(None, (_find_include(child, own) for child in children)), None)
