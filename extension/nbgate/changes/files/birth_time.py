"""When a file was made, which `os.stat` does not tell on Linux."""

import ctypes
import os
import struct
import sys

_AT_FDCWD, _STATX_BTIME = -100, 0x800
_MASK_AND_BIRTH = struct.Struct("=I76xqI")


def birth_time_ns(path: str) -> int:
    """0 if the file is not there, or its file system does not record that."""
    try:
        if sys.platform == "darwin":
            return int(os.stat(path).st_birthtime * 10**9)
        answer = ctypes.create_string_buffer(256)
        ctypes.CDLL(None).statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, answer)
    except (OSError, AttributeError):
        return 0
    mask, seconds, nanoseconds = _MASK_AND_BIRTH.unpack_from(answer)
    return int(seconds * 10**9 + nanoseconds) if mask & _STATX_BTIME else 0
