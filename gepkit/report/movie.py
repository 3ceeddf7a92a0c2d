"""Encoding frames as a GIF, or through ffmpeg as an MP4."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from PIL import Image

from gepkit.utils.files import FilePath, check_writable, replace_atomically

_GIF_COLOURS = 64
_LAST_FRAME_SECONDS = 2


def check_movie_path(path: FilePath) -> None:
    """Raise `ValueError` if an animation cannot be written to `path`."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".gif", ".mp4"):
        raise ValueError(f"Cannot write the animation {path}: its name must end in .gif or .mp4.")
    if suffix == ".mp4" and shutil.which("ffmpeg") is None:
        raise ValueError(
            "An MP4 needs the ffmpeg program, which is not on the PATH. "
            "Install it, or name a .gif file."
        )
    check_writable(path, "the animation")


def write_movie(path: FilePath, frames: Iterator[Image.Image], fps: float) -> None:
    """Write RGB frames of one size, and show the last for longer."""
    write = _write_gif if Path(path).suffix.lower() == ".gif" else _write_mp4
    with replace_atomically(path) as temporary_path:
        write(temporary_path, frames, fps)


def _write_gif(path: Path, frames: Iterator[Image.Image], fps: float) -> None:
    first, *rest = (frame.quantize(_GIF_COLOURS, Image.Quantize.FASTOCTREE) for frame in frames)
    durations = [1000 / fps] * len(rest) + [1000 * _LAST_FRAME_SECONDS]
    duration = durations if rest else durations[0]
    first.save(
        path, "GIF", save_all=True, append_images=rest, duration=duration, loop=0, optimize=False
    )


def _write_mp4(path: Path, frames: Iterator[Image.Image], fps: float) -> None:
    first = next(frames)
    command = [
        *("ffmpeg", "-y", "-loglevel", "error", "-f", "rawvideo", "-pix_fmt", "rgb24"),
        *("-s", f"{first.width}x{first.height}", "-r", str(fps), "-i", "-"),
        *("-vf", f"tpad=stop_mode=clone:stop_duration={_LAST_FRAME_SECONDS}"),
        *("-pix_fmt", "yuv420p", "-f", "mp4", f"file:{path}"),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # Its stderr gives the cause.
            ffmpeg.stdin.writelines(frame.tobytes() for frame in chain([first], frames))
        stderr = ffmpeg.communicate()[1].decode(errors="replace").strip()
    if ffmpeg.returncode:
        raise ValueError(f"ffmpeg could not write the animation: {stderr}")
