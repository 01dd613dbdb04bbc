"""One node's config, from its start through each reload."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from smart_recorder.config.changes import Change, plan_change
from smart_recorder.config.loader import load_config, parse_config, trigger_place
from smart_recorder.config.schema import Config
from smart_recorder.core.errors import InputError
from smart_recorder.recorder.saved_config import SavedConfig, read_reloaded
from smart_recorder.recorder.startup import Request, check_video, recording_remaps
from smart_recorder.spool.folders import OutputFolder


class NodeConfig:
    """Under a launcher, only the recorder reads the user's file, and the other nodes follow the copy that it saves."""

    def __init__(self, request: Request, ros_arguments: Sequence[str], launch: str = "") -> None:
        self.launch = launch
        self.narrow: Callable[[Config], Config] = lambda config: config  # to this node's part; it may refuse
        self._source, self._overrides = request.config_source, request.overrides
        self._saved_path = OutputFolder(request.output, Config()).saved_config
        self._saved: SavedConfig | None = None
        self._followed = 0
        self._stated = self._overrides.apply(self._reloaded() or load_config(self._source))  # without the remaps
        self._remaps = recording_remaps(ros_arguments, self._stated)

    @property
    def current(self) -> Config:
        return self._resolved(self._stated)

    @property
    def follows(self) -> bool:
        return bool(self.launch) and not self._saved

    @property
    def is_behind(self) -> bool:
        """Whether the recorder has saved a config that this node has not read."""
        version = read_reloaded(self._saved_path, self.launch)
        return version is not None and version.time != self._followed

    def lead(self, output: OutputFolder, users_file: str | None) -> SavedConfig:
        """Makes this the node that reads the user's file, and saves what it takes over."""
        if self.launch:
            self._source = users_file
        self._saved = SavedConfig(None if self.launch else self.current, output, self.launch)
        return self._saved

    def reload(self, *, check_only: bool = False) -> Change:
        """Raises InputError if the old config stays."""
        wanted = (self._reloaded(check_only) or self._stated) if self.follows else self._users_config()
        has_moved = self._overrides.apply(wanted).namespace != self._stated.namespace
        in_place = self._overrides._replace(namespace=self._stated.namespace).apply(wanted)
        change = plan_change(self._stated, in_place)
        resolved = self._resolved(change.config)
        if not check_only:
            if self._saved and change.changed:
                self._saved.replace(change.config if self.launch else resolved)  # each node applies its own remaps
            self._stated = change.config
        return Change(resolved, change.changed, ["namespace"] * has_moved + change.needs_restart)

    def _resolved(self, stated: Config) -> Config:
        return self.narrow(self._overrides.apply(stated, self._remaps))

    def _reloaded(self, check_only: bool = False) -> Config | None:
        if not (version := read_reloaded(self._saved_path, self.launch)):
            return None
        if not check_only:
            self._followed = version.time
        return parse_config(version.content, str(self._saved_path))

    def _users_config(self) -> Config:
        if not self._source:
            raise InputError("the recording was started without a config, so there is no file to read again")
        wanted, limit = load_config(self._source), self._stated.max_backward_time
        for number, spec in enumerate(wanted.triggers):
            try:
                replace(self._stated, triggers=(spec,)).check_pre_roll()
            except InputError as error:
                restart = ", which needs a restart" if wanted.max_backward_time > limit else ""
                raise InputError(f"{trigger_place(self._source, number)}{error}{restart}") from None
        if wanted.output.video and wanted.output.video != self._stated.output.video:
            check_video(wanted)  # or the restart that it needs would fail
        return wanted
