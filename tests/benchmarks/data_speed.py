"""Time the conversion and loading of a generated Wizard of Wikipedia file, at a tenth of its size and in full.

python -m tests.benchmarks.data_speed [--dialogues 18000]
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.data.samples import write_wow

STEPS = {
    "convert": "export('wow', 'dataset', source='train.json')",
    "first load": "load('dataset', 'dialogue')",
    "next load": "load('dataset', 'dialogue')",
}


def measure(call, folder):
    """Wall seconds, CPU seconds and peak MB of a new process, imports included."""
    env = os.environ | {"HF_ASSETS_CACHE": f"{folder}/cache", "TQDM_DISABLE": "1"}
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", f"from kmine.data import *; {call}"], cwd=folder, env=env)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{call} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dialogues", type=int, default=18_000)
    full = parser.parse_args().dialogues
    print("| dialogues | file, MB | step | wall, s | CPU, s | peak memory, MB |\n|--:|--:|---|--:|--:|--:|")
    for dialogues in (full // 10, full):
        with TemporaryDirectory() as folder:
            size = write_wow(Path(folder, "train.json"), dialogues).stat().st_size / 1e6
            for step, call in STEPS.items():
                wall, cpu, peak = measure(call, folder)
                print(f"| {dialogues:,} | {size:,.0f} | {step} | {wall:.1f} | {cpu:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
