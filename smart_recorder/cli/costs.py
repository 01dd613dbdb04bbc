"""The table of topics and costs that `init` and `doctor` print."""

from smart_recorder.checks.costs import TopicCost, describe_costs
from smart_recorder.cli import display
from smart_recorder.config.schema import Config
from smart_recorder.core import formatting
from smart_recorder.spool.folders import OutputFolder


def print_costs(costs: list[TopicCost], config: Config, output: OutputFolder) -> None:
    if costs:
        display.print_table([("Topic", "Type", "Rate", "Data", "Class"), *map(_row, costs)], "<<>><")
        print()
    if figures := list(describe_costs(costs, config, output)):
        display.print_table(figures, "<<")
        print()


def _row(cost: TopicCost) -> tuple[str, ...]:
    rate = f"{cost.rate:.{1 if cost.rate >= 1 else 2}f} Hz" if cost.rate else "-"
    data = f"{formatting.size(cost.published)}/s" if cost.rate else "-"
    return cost.topic, cost.type, rate, data, "large" if cost.is_large else "small"
