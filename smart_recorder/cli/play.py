import argparse
import logging
import math
from pathlib import Path

from smart_recorder.cli import display, live, selection
from smart_recorder.config.ros_arguments import RosArguments
from smart_recorder.convert.packing import recorded_packets
from smart_recorder.core.errors import InputError
from smart_recorder.core.units import FOREVER
from smart_recorder.playback.playlist import Playlist
from smart_recorder.sources import open_source
from smart_recorder.sources.recorded import own_namespace, recorded_events
from smart_recorder.udp.replay import parse_target, send_packets

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PATH", type=Path, help="a clip, a run, a bag or hyperframe segments")
    selection.add_options(parser)
    parser.add_argument("--event", metavar="N", type=int, help="start at the span of this event, counting from 1")
    parser.add_argument("--rate", metavar="R", type=float, default=1.0, help="default: 1")
    parser.add_argument("--loop", action="store_true")
    parser.add_argument("--paused", action="store_true", help="wait for the pause service to say false")
    parser.add_argument("--delay", metavar="S", type=float, default=2.0, help="for subscribers to connect (default 2)")
    parser.add_argument("--force", action="store_true", help="play even where other nodes publish the same topics")
    parser.add_argument("--rviz", action="store_true", help="open rviz2 on a view of this recording")
    parser.add_argument("--save-view", metavar="F", type=Path, help="write that view, and play nothing")
    parser.add_argument("--udp", metavar="HOST:PORT", help="send the raw UDP packets there, in place of publishing")
    live.add_namespace_option(parser)
    live.add_launcher_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.rate < math.inf:
        raise InputError(f"--rate is {arguments.rate:g}, but must be above 0")
    source = open_source(arguments.source)
    source.check_one_time_line()
    start, end = selection.span(arguments, lambda: source.start) or (-FOREVER, FOREVER)
    namespace = RosArguments(arguments.ros_arguments).namespace
    playlist = Playlist(
        source, selection.topics(arguments), recorded_events(source, own_namespace(source) or namespace), start, end
    )
    if arguments.event is not None:
        playlist.start = playlist.event_start(arguments.event)
    for text in (omissions := [] if arguments.udp else playlist.omissions()):
        log.warning("%s", text)
    for text in () if arguments.udp else [*playlist.video.notes, *playlist.clouds.notes]:
        log.warning("%s", text)
    if omissions and not playlist.channels:
        raise InputError(f"none of the chosen topics of {source.path} can be published in ROS 2")
    if arguments.save_view:
        from smart_recorder.playback.rviz_view import MARKERS_TOPIC, Scene

        with arguments.save_view.open("x", encoding="utf-8") as file:
            file.write(Scene(playlist).view((namespace or "") + MARKERS_TOPIC))
    elif arguments.udp:
        target, span = parse_target(arguments.udp), (playlist.start, end)
        while count := send_packets(
            recorded_packets(source, span, selection.topics(arguments)), target, arguments.rate
        ):
            print(f"Sent {count} packets")
            if not arguments.loop:
                break
    else:
        options = {key: getattr(arguments, key) for key in ("rate", "loop", "paused", "delay", "rviz", "force")}
        should_stop = live.stop_condition(arguments.launcher)
        live.node_module("player").run(playlist, arguments.ros_arguments, should_stop, **options)
    return display.report_damage(source.damage)
