from collections.abc import Mapping
from typing import Any

from .decisions import probabilities
from .knowledge import recorded_knowledge
from .row_pipeline import RowPipeline
from .words import phrases, split_words

PAIRS_A_BATCH = 20_000_000  # rows x entries x characters


class GroundedClassificationPipeline(RowPipeline):
    """Labels a text, with the words and the entries behind each label.

    ```python
    classify = pipeline("grounded-classification", repo, knowledge=entries, trust_remote_code=True)
    classify("We may close your account at any time.")
    classify(rows)
    ```

    `details=True` adds every entry's score, the number of words kept and, for a flagged text, the faithfulness terms.
    """

    def __init__(self, *args: Any, knowledge: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if knowledge is None and self.model.knowledge is None:
            knowledge = recorded_knowledge(self.model.config.knowledge_source)
        if knowledge is not None:
            self.model.load_knowledge(self.processor.load_knowledge(knowledge, self.model.config.label_names))

    def cost(self, row: Mapping[str, Any]) -> float:
        entries, longest = self.model.knowledge.input_ids.shape
        # The floor stands for each pair's pooled states; a token is about four characters.
        return entries * max(500, len(str(row.get("text"))), 4 * longest) / PAIRS_A_BATCH

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        texts = [{key: row[key] for key in ("id", "text") if key in row} for row in input_.rows]
        return {"rows": input_, "batch": self.processor.collate(texts)}

    def run_rows(
        self, rows: list[Mapping[str, Any]], batch: dict[str, Any], details: bool = False, **options: Any
    ) -> list[dict[str, Any]]:
        if options:
            raise TypeError(
                f"This pipeline has no option {next(iter(options))!r}; `knowledge` is set when it is built."
            )
        output = self.model(**batch)
        values = {name: value.cpu() for name, value in output.items()}
        values["scores"] = probabilities(values["logits"], self.model.config)
        values["entry_scores"] = values["knowledge_score"].float().sigmoid()
        predictions = [
            self.prediction(row, {name: value[index] for name, value in values.items()}, details)
            for index, row in enumerate(rows)
        ]
        if details and len(flagged := output.predicted.any(1).nonzero()[:, 0]):
            terms = self.model.faithfulness(batch, output, flagged)
            for place, index in enumerate(flagged.tolist()):
                predictions[index]["faithfulness"] = {name: term[place].item() for name, term in terms.items()}
        return predictions

    def prediction(self, row: Mapping[str, Any], values: dict[str, Any], details: bool) -> dict[str, Any]:
        entries, names = self.model.knowledge.entries, self.model.config.label_names
        spans, scores, highlight = (
            split_words(row["text"])[1],
            values["entry_scores"],
            values["highlight_mask"].tolist(),
        )
        labels = values["predicted"].nonzero()[:, 0].tolist()
        named = sorted(values["knowledge_mask"].nonzero()[:, 0].tolist(), key=lambda entry: -scores[entry])
        prediction = {
            "id": row.get("id"),
            "labels": [names[label] for label in labels],
            "scores": dict(zip(names, values["scores"].tolist(), strict=True)),
            "highlight": phrases(spans, highlight),
            "rationales": [
                {
                    "id": entries[entry]["id"],
                    "label": entries[entry]["label"],
                    "score": scores[entry].item(),
                    "text_spans": phrases(spans, values["pair_highlight_mask"][entry].tolist()),
                    "entry_spans": phrases(
                        split_words(entries[entry]["text"])[1], values["knowledge_highlight_mask"][entry].tolist()
                    ),
                }
                for entry in named
            ],
            "labels_without_entries": [names[label] for label in labels if not self.model.explains[:, label].any()],
        }
        if details:
            prediction |= {
                "entry_scores": dict(zip((entry["id"] for entry in entries), scores.tolist(), strict=True)),
                "words": len(spans),
                "words_kept": round(sum(highlight)),
            }
        return prediction
