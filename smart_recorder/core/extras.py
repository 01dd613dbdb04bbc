"""Optional libraries, which are loaded only by the work that needs them."""

import importlib
from types import ModuleType

from smart_recorder.core.errors import InputError, raise_if_out_of_memory


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Imports a module of that extra, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise_if_out_of_memory(error)
        package = module.partition(".")[0]
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{purpose} needs {package}, of the optional extra '{extra}' ({cause}); "
            f"run: python3 -m pip install {package}"
        ) from None
