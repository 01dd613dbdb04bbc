import importlib.util
import shutil

import pytest

HAS_LAUNCH = bool(importlib.util.find_spec("launch_ros") and shutil.which("ros2"))
NEEDS_LAUNCH = pytest.mark.skipif(not HAS_LAUNCH, reason="needs launch_ros and the ros2 command")
LAUNCHERS = ["record", pytest.param("ros2 launch", marks=NEEDS_LAUNCH)]
