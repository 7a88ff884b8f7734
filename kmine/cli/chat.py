"""A conversation in the terminal."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from transformers import TextStreamer

from kmine.reports.terminal import plain


class PlainStreamer(TextStreamer):
    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        super().on_finalized_text(plain(text), stream_end)


def lines() -> Iterator[str]:
    while True:
        print("you> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()


def take_turn(pipeline: Any, messages: list[dict[str, str]], documents: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    """Stream the reply, then show the sentence behind it."""
    print("kmine> ", end="", flush=True)
    streamer = PlainStreamer(pipeline.processor.tokenizer, skip_special_tokens=True)
    prediction = pipeline({"messages": messages, "documents": documents}, streamer=streamer, num_beams=1)
    if (index := prediction["selected"]) is None:
        print(f"  [no knowledge, {prediction['no_knowledge']:.0%}]", flush=True)
    else:
        title, text = documents[index]["title"] or "document", documents[index]["text"]
        print(plain(f"  [{title}, {prediction['weights'][index]:.0%}] {text}"), flush=True)
    return prediction


def converse(pipeline: Any, documents: Sequence[Mapping[str, str]]) -> None:
    print(f"{len(documents):,} sentences; the first turn reads them all. Ctrl-D ends the chat.", file=sys.stderr)
    messages: list[dict[str, str]] = []
    for line in lines():
        messages.append({"role": "user", "content": line})
        if reply := take_turn(pipeline, messages, documents)["response"]:
            messages.append({"role": "assistant", "content": reply})
