from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedTokenizerBase, ProcessorMixin

from .memo import Memo

TAGS = {"user": "<user>", "assistant": "<agent>"}
NO_KNOWLEDGE = "no_passages_used"
MAX_DOCUMENTS = 100_000
MAX_CHARACTERS = 100_000
PROCESSOR_ONLY = ("history_size", "utterance_size", "response_size", "no_knowledge", "use_gold")
PADDING = {"input_ids": 0, "attention_mask": 0, "last_utterance_mask": 0, "labels": -100, "gold": 0}


def pad(rows: Sequence[Any], value: int) -> Tensor:
    """Lists, or lists of lists, into one tensor."""
    nested = not np.isscalar(rows[0][0])
    inner = (max(max(map(len, row)) for row in rows),) if nested else ()
    padded = np.full((len(rows), max(map(len, rows)), *inner), value)
    for target, row in zip(padded, rows, strict=True):
        for line, values in zip(target, row, strict=False) if nested else [(target, row)]:
            line[: len(values)] = values
    return torch.from_numpy(padded)


def document_text(document: Mapping[str, Any] | str) -> Any:
    if not isinstance(document, Mapping):
        return document
    title, text = document.get("title"), document.get("text")
    return f"{title} : {text}" if title and text else text


class KMineProcessor(ProcessorMixin):
    """Turns dialogue rows into batches.

    ```python
    processor = AutoProcessor.from_pretrained(repo, trust_remote_code=True)
    batch = processor.collate([{"messages": [...], "documents": [...], "response": "..."}])
    processor.batch_decode(model.generate(**batch), skip_special_tokens=True)
    ```

    Args:
        slot_size: Tokens of a candidate, the start token included.
        history_size: How many of the latest utterances the encoder reads.
        utterance_size, response_size: Tokens of each utterance, its tag included, and of the response.
        no_knowledge: Add a "no knowledge" candidate after each row's documents.
        use_gold: Pass `gold` on to the model. Without it, that column is never read.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        slot_size: int = 32,
        history_size: int = 3,
        utterance_size: int = 48,
        response_size: int = 128,
        no_knowledge: bool = True,
        use_gold: bool = False,
    ) -> None:
        super().__init__(*(tokenizer, *(getattr(self, name) for name in self.get_attributes()[1:])))
        self.slot_size, self.history_size = slot_size, history_size
        self.utterance_size, self.response_size = utterance_size, response_size
        self.no_knowledge, self.use_gold = no_knowledge, use_gold
        self.memo = Memo()
        self.cut: Counter[str] = Counter()  # how many texts of each kind were shortened so far

    @staticmethod
    def from_backbone(
        name: str, retriever: str | None = None, selection_weight: float = 0.0, **settings: Any
    ) -> "KMineProcessor":
        """Takes the same settings as `KMineModel.from_backbone`."""
        tokenizer = AutoTokenizer.from_pretrained(name)
        tokenizer.add_tokens(list(TAGS.values()), special_tokens=True)
        own = ("slot_size", *PROCESSOR_ONLY)
        settings = {"use_gold": selection_weight > 0} | {key: settings[key] for key in own if key in settings}
        if retriever is None:
            return KMineProcessor(tokenizer, **settings)
        return KMineShortlistProcessor(tokenizer, AutoTokenizer.from_pretrained(retriever), **settings)

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        """A tag or a special token that a user typed stays text."""

        def run(new: list[str]) -> list[list[int]]:
            return self.tokenizer(new, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]

        return self.memo.fetch(texts, run, len(self.tokenizer))

    def shorten(self, kind: str, rows: list[list[int]], size: int) -> list[list[int]]:
        self.cut[kind] += sum(len(row) > size for row in rows)
        return [row[:size] for row in rows]

    def texts(self, row: Mapping[str, Any]) -> tuple[list[str], list[Mapping[str, str]]]:
        """A row's checked documents and messages."""
        name = f"Row {row['id']!r}" if "id" in row else "A row"
        for column in ("messages", "documents"):
            if not isinstance(row.get(column), list | tuple) or not row[column]:
                raise ValueError(
                    f"{name} needs a list of `{column}`. For Trainer, map `processor.encode` over the dataset first."
                )
        if len(row["documents"]) > MAX_DOCUMENTS:
            raise ValueError(f"{name} has over {MAX_DOCUMENTS:,} documents. Narrow the pool first.")
        if not all(isinstance(message, Mapping) and message.get("role") in TAGS for message in row["messages"]):
            raise ValueError(f"{name}: each message needs a `content`, and a `role` of 'user' or 'assistant'.")
        documents = [document_text(document) for document in row["documents"]]
        for text in (*documents, *(message.get("content") for message in row["messages"])):
            if not isinstance(text, str) or not text.strip() or len(text) > MAX_CHARACTERS:
                raise ValueError(f"{name}: each document and message needs 1 to {MAX_CHARACTERS:,} characters of text.")
        if self.use_gold and not all(0 <= index < len(documents) for index in row.get("gold") or []):
            raise ValueError(f"{name}: `gold` must count from 0 and stay below its {len(documents)} documents.")
        return documents, list(row["messages"])

    def encode(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """One row, under the model's argument names, which `Trainer` keeps."""
        return self.encode_texts(row, *self.texts(row))

    def encode_texts(
        self, row: Mapping[str, Any], documents: list[str], messages: list[Mapping[str, str]]
    ) -> dict[str, Any]:
        tokenizer, recent = self.tokenizer, messages[-self.history_size :]
        bos = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
        start = bos or [tokenizer.pad_token_id]  # T5 has no start token, and starts its decoder with padding
        candidates = self.shorten("documents", self.tokenize(documents), self.slot_size - 1)
        candidates += [ids[: self.slot_size - 1] for ids in self.tokenize([NO_KNOWLEDGE] * self.no_knowledge)]
        said = self.shorten("utterances", self.tokenize([m["content"] for m in recent]), self.utterance_size - 1)
        tags = tokenizer.convert_tokens_to_ids([TAGS[message["role"]] for message in recent])
        history = [token for tag, ids in zip(tags, said, strict=True) for token in (tag, *ids)]
        encoded: dict[str, Any] = {
            "input_ids": history,
            "attention_mask": [1] * len(history),
            "last_utterance_mask": [0] * (len(history) - len(said[-1]) - 1) + [1] * (len(said[-1]) + 1),
            "knowledge_ids": [start + ids for ids in candidates],
        }
        if row.get("response") is not None:
            [response] = self.shorten("responses", self.tokenize([row["response"]]), self.response_size - 2)
            encoded["labels"] = [*bos, *response, tokenizer.eos_token_id]
        if self.use_gold:
            gold = set() if row.get("gold") is None else set(row["gold"]) or {len(documents)}
            encoded["gold"] = [int(index in gold) for index in range(len(candidates))]
        return encoded

    def collate(self, rows: Iterable[Mapping[str, Any]]) -> dict[str, Tensor]:
        """A batch from raw or encoded rows; also `Trainer`'s `data_collator`. Pools are padded with -1."""
        encoded = [row if "input_ids" in row else self.encode(row) for row in rows]
        names = ("knowledge_ids", "document_ids", "utterance_ids", "agent_mask", "response_ids", *PADDING)
        return {
            name: pad([row[name] for row in encoded], PADDING.get(name, -1))
            for name in names
            if (name != "gold" or self.use_gold) and all(row.get(name) is not None for row in encoded)
        }

    def __call__(self, rows: Any) -> dict[str, Tensor]:  # type: ignore[override]
        return self.collate([rows] if isinstance(rows, Mapping) else rows)


class KMineShortlistProcessor(KMineProcessor):
    """Also tokenises each document and each utterance for the first stage."""

    TOKENS, UTTERANCES = 96, 32

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        retriever_tokenizer: PreTrainedTokenizerBase,
        slot_size: int = 32,
        history_size: int = 3,
        utterance_size: int = 48,
        response_size: int = 128,
        no_knowledge: bool = True,
        use_gold: bool = False,
    ) -> None:
        self.retriever_tokenizer, self.retriever_memo = retriever_tokenizer, Memo()
        super().__init__(tokenizer, slot_size, history_size, utterance_size, response_size, no_knowledge, use_gold)

    def retriever_ids(self, texts: list[str]) -> list[list[int]]:
        def run(new: list[str]) -> list[list[int]]:
            # Cut here, keeping the end token: the tokenizer would remember `truncation`, and save it.
            rows = self.retriever_tokenizer(new, split_special_tokens=True, verbose=False)["input_ids"]
            return [row[:-1][: self.TOKENS - 1] + row[-1:] for row in rows]

        return self.retriever_memo.fetch(texts, run, None)

    def encode_texts(
        self, row: Mapping[str, Any], documents: list[str], messages: list[Mapping[str, str]]
    ) -> dict[str, Any]:
        latest_first = messages[::-1][: self.UTTERANCES]
        encoded = super().encode_texts(row, documents, messages) | {
            "document_ids": self.retriever_ids(documents),
            "utterance_ids": self.retriever_ids([message["content"] for message in latest_first]),
            "agent_mask": [int(message["role"] == "assistant") for message in latest_first],
        }
        if row.get("response") is not None:
            [encoded["response_ids"]] = self.retriever_ids([row["response"]])
        return encoded
