"""A chat turn of 24 tokens over 100 and over 10,000 sentences, after the first turn.

python -m tests.benchmarks.chat_speed CHECKPOINT DATA/wow-pooled/train.jsonl.gz
"""

import io
import sys
from contextlib import redirect_stdout

from kmine import data, training
from kmine.cli.chat import take_turn
from tests.benchmarks.timing import Clock, resident

TURNS = 5


def main(checkpoint, file):
    rows, pipeline, clock = data.read_rows(file, "dialogue"), training.load_pipeline(checkpoint), Clock()
    pipeline.model.generation_config.update(min_new_tokens=24, max_new_tokens=24)
    texts = dict.fromkeys(text for row in rows for text in (*(d["text"] for d in row["documents"]), row["response"]))
    texts |= dict.fromkeys(message["content"] for row in rows for message in row["messages"])
    for size in (100, 10_000):
        documents, messages = [{"title": "notes", "text": text} for text in list(texts)[:size]], []
        for turn, row in enumerate(rows[: TURNS + 1]):
            messages.append({"role": "user", "content": row["messages"][-1]["content"]})
            with redirect_stdout(io.StringIO()), clock.time(size, bool(turn)):
                messages.append({"role": "assistant", "content": take_turn(pipeline, messages, documents)["response"]})
        first, later, peak = clock[size, False], clock[size, True] / TURNS, resident("VmHWM") / 1e9
        print(f"{len(documents):,} sentences: first turn {first:.1f} s, later {later:.2f} s, peak {peak:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
