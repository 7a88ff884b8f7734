"""The time of `kmine --help`, and of registering kmine beyond importing what it builds on. Medians.

python -m tests.benchmarks.start_up [RUNS]
"""

import subprocess
import sys
import time
from statistics import median

REGISTER = """
import time
from transformers import AutoModel, AutoProcessor, GenerationMixin, Pipeline, PreTrainedModel, ProcessorMixin
start = time.perf_counter()
import kmine
kmine.KMineModel
print(time.perf_counter() - start)
"""


def help_time():
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "kmine", "--help"], capture_output=True, check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    runs = range(int(sys.argv[1]) if sys.argv[1:] else 3)
    print(f"kmine --help: {median(help_time() for _ in runs):.2f} s")
    print(
        f"registering: {median(float(subprocess.check_output([sys.executable, '-c', REGISTER])) for _ in runs):.2f} s"
    )
