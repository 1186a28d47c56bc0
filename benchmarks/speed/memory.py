"""Peak memory of a worker, on a short clip and on the same clip looped to several lengths.

python -m benchmarks.speed.memory PACK_FOLDER VIDEO DONOR_VIDEO [--method M]... [--minutes 1 5]
"""

import argparse
import tempfile
from itertools import count, takewhile
from pathlib import Path

import av

from benchmarks.common import command, link_source, machine


def loop(clip: Path, out: Path, minutes: float) -> Path:
    """Repeat the clip's packets, without encoding again."""
    out.parent.mkdir(parents=True)
    with av.open(out, "w") as sink:
        with av.open(clip) as source:
            video = source.streams.video[0]
            stream, length, end = (
                sink.add_stream_from_template(video),
                video.duration,
                60 * minutes / video.time_base,
            )
        for offset in takewhile(lambda offset: offset < end, count(0, length)):
            with av.open(clip) as source:
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.pts, packet.dts, packet.stream = (
                            packet.pts + offset,
                            packet.dts + offset,
                            stream,
                        )
                        sink.mux(packet)
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path)
    parser.add_argument("videos", type=Path, nargs=2)
    parser.add_argument("--method", action="append")
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 5])
    arguments = parser.parse_args()
    methods = arguments.method or ["landmark-swap"]
    print(f"{machine()}\n| Minutes | ingest MB | {' MB | '.join(methods)} MB |")
    for minutes in (0, *arguments.minutes):
        with tempfile.TemporaryDirectory() as folder:
            work, (clip, donor) = Path(folder), arguments.videos
            clip = loop(clip, work / "long" / clip.name, minutes) if minutes else clip
            source = link_source([clip, donor], work / "source")
            runs = [command("ingest", source, "--faces", arguments.pack.resolve(), "--workers", 1, cwd=work)]
            runs += [command("forge", "--method", method, "--workers", 1, cwd=work) for method in methods]
            print(
                f"| {minutes or 'as it is'} | {' | '.join(f'{peak:.0f}' for _, peak in runs)} |", flush=True
            )


if __name__ == "__main__":
    main()
