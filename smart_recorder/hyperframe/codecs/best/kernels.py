"""The compiled loops, if they were built. Without them every file still decodes, but the encoder makes no traces."""

try:
    from smart_recorder import _clouds
except ImportError:  # installed without a compiler
    _clouds = None

compiled = _clouds
