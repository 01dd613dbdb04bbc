"""Writes a hyperframe archive that rosbag2 can open."""

from smart_recorder.bags import metadata
from smart_recorder.core.side_data import SideData
from smart_recorder.hyperframe.archive import ArchiveWriter


class ListedArchiveWriter(ArchiveWriter):
    """It adds the metadata.yaml that leads rosbag2 to our storage plugin. Our own readers need none."""

    _listed_side_data: SideData | None = None

    def write_side_data(self, side_data: SideData) -> list[str]:
        self._listed_side_data = side_data
        return super().write_side_data(side_data)

    def close(self) -> None:
        super().close()
        metadata.store_files(self._folder, [metadata.archive_info(self.counts, self.span)], self._listed_side_data)
