"""Says what a file looks like, when it is of no format that we read."""

import codecs
import re

SAMPLE_SIZE = 1024
ZEROS = "zeros, as a power cut can leave"

_UNPACK = "; unpack it first"
_SIGNATURES = (
    (rb"version https://git-lfs", "a Git LFS pointer; fetch the file itself with `git lfs pull`"),
    (rb"(\.\./)*\.git/annex/|/annex/objects/", "a git-annex pointer; fetch the file itself with `git annex get`"),
    (rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\x4d\x3c\xb2\xa1|\xa1\xb2\x3c\x4d", "a pcap packet capture"),
    (rb"\x0a\x0d\x0d\x0a", "a pcapng packet capture"),
    (rb"\x1f\x8b", f"a gzip file{_UNPACK}"),
    (rb"PK(\x03\x04|\x05\x06|\x07\x08)", f"a zip archive{_UNPACK}"),
    (rb".{257}ustar", f"a tar archive{_UNPACK}"),
    (rb"BZh[1-9]", f"a bzip2 file{_UNPACK}"),
    (rb"\xfd7zXZ\0", f"an xz file{_UNPACK}"),
    (rb"\x04\x22\x4d\x18", f"an LZ4 file{_UNPACK}"),
    (rb"7z\xbc\xaf\x27\x1c", f"a 7z archive{_UNPACK}"),
    (rb"Rar!\x1a\x07", f"a RAR archive{_UNPACK}"),
    (rb"ULog\x01\x12\x35", "a PX4 ULog file"),
    (rb"\xa3\x95\x80", "an ArduPilot log"),
    (rb"\xed\xa1\xda\x01", "an LCM log"),
    (rb"RRF[0-9]", "a Rerun recording"),
    (rb"MDF     |UnFinMF ", "an ASAM MDF measurement file"),
    (rb"LOGG", "a Vector BLF log"),
    (rb"#ROS(RECORD|LOG) V", "a ROS 1 bag older than version 2.0; convert it with `rosbag fix`"),
    (rb"# \.PCD|(#[^\n]*\n)*VERSION [.0-9]+\s+FIELDS ", "a PCD point cloud"),
    (rb"ply\r?\n", "a PLY file"),
    (rb"LASF", "a LAS point cloud"),
    (rb"PAR1", "a Parquet table"),
    (rb"ARROW1", "an Arrow table"),
    (rb"\x89HDF\r\n", "an HDF5 file"),
    (rb"\x93NUMPY", "a numpy array"),
    (rb"\x89PNG", "a PNG picture"),
    (rb"\xff\xd8\xff", "a JPEG picture"),
    (rb".{4}ftyp", "an MP4 video"),
    (rb"\x1a\x45\xdf\xa3", "a Matroska video"),
    (rb"%PDF-", "a PDF document"),
    (rb"\x7fELF", "a program"),
    (rb"\0\x05\x16\x07", "the attributes that macOS keeps beside a file"),
    (rb"rosbag2_bagfile_information:", "a bag's metadata; give the bag's folder"),
    (rb"(?i)\s*<(!doctype html|html)", "a web page, as a failed download leaves"),
    (rb"\0+\Z", ZEROS),
)


def looks_like(start: bytes) -> str:
    """From a file's first SAMPLE_SIZE bytes. Empty if they are of no known kind."""
    for signature, description in _SIGNATURES:
        if re.match(signature, start, re.DOTALL):
            return description
    try:
        encoding = "utf-16" if start.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig"
        text = codecs.getincrementaldecoder(encoding)().decode(start)  # the sample may end inside a character
    except UnicodeError:
        return ""
    return "text" if "".join(text.split()).isprintable() else ""
