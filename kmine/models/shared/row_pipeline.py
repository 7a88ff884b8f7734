from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from transformers import Pipeline


@dataclass
class Rows:
    """Hides plain rows from `Pipeline`, which would search all their values for tensors to move."""

    rows: list[Any]


class RowPipeline(Pipeline):
    """A pipeline that batches rows by default, in bounded memory. A subclass writes `cost` and `run_rows`."""

    _load_processor: Any = True
    _load_tokenizer: Any = False
    _load_image_processor = _load_video_processor = _load_feature_extractor = _load_tokenizer
    model: Any
    processor: Any

    def __init__(self, *args: Any, batch_size: int = 64, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.rows_a_batch = batch_size

    def cost(self, row: Mapping[str, Any]) -> float:
        """The share of a batch's memory that each row takes, if this one is the largest."""
        raise NotImplementedError

    def run_rows(self, rows: list[Mapping[str, Any]], batch: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        raise NotImplementedError

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **kwargs: Any) -> Any:  # type: ignore[override]
        """One row gives one prediction; an iterator gives an iterator; anything else gives a list."""
        if isinstance(inputs, str | Mapping):
            return self([inputs], **kwargs)[0]
        self.model.eval()
        run, batches = super().__call__, self.batches(inputs, batch_size or self.rows_a_batch)
        predictions = (prediction for rows in batches for prediction in run(Rows(rows), **kwargs))
        return predictions if isinstance(inputs, Iterator) else list(predictions)

    def batches(self, inputs: Iterable[Any], size: int) -> Iterator[list[Mapping[str, Any]]]:
        rows: list[Mapping[str, Any]] = []
        largest = 0.0
        for item in inputs:
            row = item if isinstance(item, Mapping) else {"text": item}
            if rows and (len(rows) == size or (len(rows) + 1) * max(largest, self.cost(row)) > 1):
                yield rows
                rows, largest = [], 0.0
            rows.append(row)
            largest = max(largest, self.cost(row))
        if rows:
            yield rows

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        self.processor.save_pretrained(save_directory)
        self.model.save_pretrained(save_directory, **kwargs)

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict, dict, dict]:
        return {}, parameters, {}

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        return {"rows": input_, "batch": self.processor.collate(input_.rows)}

    def _forward(self, input_tensors: dict[str, Any], **options: Any) -> Any:
        self.call_count = 0  # or `Pipeline` takes our batches for single rows, and warns on a GPU
        return Rows(self.run_rows(input_tensors["rows"].rows, input_tensors["batch"], **options))

    def postprocess(self, model_outputs: Any, **parameters: Any) -> list[dict[str, Any]]:
        return model_outputs.rows
