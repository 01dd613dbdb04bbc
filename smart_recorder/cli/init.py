import argparse
import shlex
from pathlib import Path

from smart_recorder.checks.costs import topic_costs
from smart_recorder.checks.first_config import first_config
from smart_recorder.checks.fitting_triggers import fitting_triggers, name_of
from smart_recorder.checks.survey import Survey, survey_recording
from smart_recorder.cli import display, live
from smart_recorder.cli.costs import print_costs
from smart_recorder.config.apollo.triggers import for_apollo
from smart_recorder.config.default_topics import why_none_can_fire
from smart_recorder.config.loader import parse_config
from smart_recorder.config.names import resolve_names
from smart_recorder.config.ros_arguments import RosArguments, namespace_arguments
from smart_recorder.config.schema import Config
from smart_recorder.core.draft import check_output, drafted
from smart_recorder.core.errors import InputError
from smart_recorder.recorder.startup import DEFAULT_OUTPUT
from smart_recorder.sources import open_source
from smart_recorder.sources.recorded import config_for
from smart_recorder.spool.folders import OutputFolder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from", dest="source", metavar="BAG", type=Path, help="read this recording, and not the running robot"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, default=Path("robot.yaml"), help="default: %(default)s"
    )
    live.add_listening_option(parser, default=5)
    live.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> int:
    check_output(arguments.output, arguments.source, folder=False)
    namespace = RosArguments(arguments.ros_arguments).namespace
    damage = []
    if arguments.source:
        source = open_source(arguments.source)
        namespace = config_for(source, Config(), namespace).namespace
        survey, damage = survey_recording(source), source.damage
        if not survey.topics:
            raise InputError(f"{arguments.source} holds no message")
    else:
        config = resolve_names(Config(), namespace)
        namespace = config.namespace
        survey = _listen(config, arguments)

    proposals, warnings = fitting_triggers(survey, namespace)
    text = first_config(survey, proposals, namespace)
    config = resolve_names(parse_config(text.encode(), str(arguments.output)))
    config = for_apollo(config, [topic.channel for topic in survey.topics.values()])
    costs = topic_costs(survey, config)
    with drafted(arguments.output, arguments.source, folder=False) as draft:
        draft.write_text(text, encoding="utf-8")

    print_costs(costs, config, OutputFolder(Path(DEFAULT_OUTPUT), config))
    if cause := why_none_can_fire(config, {cost.topic: cost.type for cost in costs}):
        warnings.append(f"{cause}; add a trigger of your own to the config")
    display.complain("warning", warnings)
    names = ", ".join(name_of(entry) for entry, _ in proposals)
    path = display.printable(shlex.quote(str(arguments.output)))
    print(f"Wrote {path}, with {f'the triggers {names}' if names else 'the default triggers'}.")
    print(f"Read it, and then run on the robot: smart_recorder doctor --config {path}")
    return display.report_damage(damage)


def _listen(config: Config, arguments: argparse.Namespace) -> Survey:
    ros_arguments = [*arguments.ros_arguments, *namespace_arguments(config.namespace)]
    survey: Survey = live.node_module("clients.doctor").observe(config, arguments.seconds, ros_arguments).survey
    if not survey.topics.keys() - {"/rosout", "/parameter_events"}:  # any node has those, our own too
        raise InputError("no topic is published; start the robot's nodes and check ROS_DOMAIN_ID, or use --from BAG")
    return survey
