"""Run deltabox beside no sandbox and its peers, interleaved, and judge each target (Linux)."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from dataclasses import asdict
from pathlib import Path

from bench import host, report
from bench.measure import Result, Target, WrongResultError
from bench.sandboxes import missing_peers
from bench.site import Site
from bench.workloads import WORKLOADS


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(WORKLOADS)}")
    parser.add_argument("--effort", type=float, default=1, help="scales the number of rounds")
    parser.add_argument("--few-peers", action="store_true", help="leave out bubblewrap, sandlock")
    parser.add_argument("--under", help="a directory on the filesystem to measure")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"no workload is named {', '.join(sorted(unknown))}; see --help")
    return args


def _measure(root: Path, args: argparse.Namespace, raw: int) -> bool:
    """Write a JSON line to `raw` for each result. False if a workload could not be finished."""
    names = args.workloads or list(WORKLOADS)
    xfs = host.move_in(root, want_xfs="large" in names)
    site = Site(root, xfs, args.effort, few_peers=args.few_peers)
    for peer, how in missing_peers().items():
        print(f"missing peer: {peer} ({how})")
    whole = True
    try:
        for name in names:
            try:
                for result in WORKLOADS[name](site):
                    print(*report.text(result), sep="\n", flush=True)
                    os.write(raw, json.dumps(asdict(result)).encode() + b"\n")
                    whole &= not any(t.subject in result.failures for t in result.targets)
            except WrongResultError as error:
                print(f"{name} failed: {error}", flush=True)
                whole = False
    finally:
        site.go_cold()
    return whole


def _load(line: str) -> Result:
    fields = json.loads(line)
    return Result(**fields | {"targets": [Target(**target) for target in fields["targets"]]})


def main() -> int:
    args = _arguments()
    inputs = Path(__file__).parent / "results" / "inputs"
    for directory in (inputs, args.out):
        directory.mkdir(parents=True, exist_ok=True)
    host.fetch_inputs(inputs)
    print(host.describe(), flush=True)
    root = Path(tempfile.mkdtemp(prefix="deltabox-bench-", dir=args.under)).resolve()
    try:
        shutil.copytree(inputs, root, dirs_exist_ok=True)
        with open(args.out / "raw.jsonl", "wb") as raw:
            # The child may give up root, and its mounts end with it.
            if (pid := os.fork()) == 0:
                try:
                    os._exit(0 if _measure(root, args, raw.fileno()) else 1)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    finally:
        subprocess.run(["rm", "-rf", root])
    results = [_load(line) for line in (args.out / "raw.jsonl").read_text().splitlines()]
    (args.out / "table.md").write_text("\n".join(report.table(results)) + "\n")
    (args.out / "chart.svg").write_text("\n".join(report.chart(results)) + "\n")
    print(f"raw.jsonl, table.md and chart.svg are in {args.out}")
    return status


if __name__ == "__main__":
    sys.exit(main())
