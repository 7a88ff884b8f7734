from collections.abc import Mapping
from typing import Any

import torch.nn.functional as F

from .row_pipeline import RowPipeline

CANDIDATES_A_BATCH = 4096


class GroundedDialoguePipeline(RowPipeline):
    """Replies to a conversation, and says which document the reply came from.

    ```python
    reply = pipeline("grounded-dialogue", repo, trust_remote_code=True)
    reply({"messages": [{"role": "user", "content": "..."}], "documents": ["...", "..."]})
    reply(rows, select_only=True)
    ```

    `details=True` adds the scores that rank the whole pool ("no knowledge" last) and, given a `response`, its
    log-likelihood. Other keywords go to `generate`.
    """

    def cost(self, row: Mapping[str, Any]) -> float:
        # Without a first stage, every candidate's states are held until they are fused.
        return len(row.get("documents") or ()) / CANDIDATES_A_BATCH * (1 if self.model.first_stage else 4)

    def run_rows(
        self,
        rows: list[Mapping[str, Any]],
        batch: dict[str, Any],
        select_only: bool = False,
        details: bool = False,
        **generation: Any,
    ) -> list[dict[str, Any]]:
        fusion = self.model.select(**batch) if select_only else self.model.fuse(**batch)
        predictions = [self.selection(row, fusion, index, details) for index, row in enumerate(rows)]
        if not select_only:
            self.add_replies(predictions, fusion, generation)
            if details and "labels" in batch:
                self.add_likelihoods(predictions, fusion, batch["labels"])
        return predictions

    def selection(self, row: Mapping[str, Any], fusion: Any, index: int, details: bool) -> dict[str, Any]:
        count, best = len(row["documents"]), int(fusion.knowledge_scores[index].argmax())
        weights, size = fusion.knowledge_weights[index].tolist(), count + self.processor.no_knowledge
        prediction = {
            "id": row.get("id"),
            "response": None,
            "selected": best if best < count else None,
            "weights": weights[:count],
            "no_knowledge": sum(weights[count:size], 0.0),
        }
        if details:
            prediction |= {"scores": fusion.knowledge_scores[index, :size].tolist(), "loc": fusion.loc[index].item()}
            if fusion.prior_scores is not None:
                prediction["prior_scores"] = fusion.prior_scores[index, :size].tolist()
        return prediction

    def add_replies(self, predictions: list[dict[str, Any]], fusion: Any, generation: dict[str, Any]) -> None:
        replies = self.processor.batch_decode(self.model.generate(fusion, **generation), skip_special_tokens=True)
        count = len(replies) // len(predictions)
        for index, prediction in enumerate(predictions):
            own = [reply.strip() for reply in replies[index * count : (index + 1) * count]]
            prediction |= {"response": own[0]} | ({"responses": own} if count > 1 else {})

    def add_likelihoods(self, predictions: list[dict[str, Any]], fusion: Any, labels: Any) -> None:
        for start in range(0, len(labels), 8):  # the logits are as wide as the vocabulary
            part = slice(start, start + 8)
            targets = labels[part, : (labels[part] >= 0).sum(1).max()].contiguous()
            logits = self.model.decode(fusion.fused_states[part], fusion.fused_mask[part], labels=targets).logits
            for prediction, row_logits, row_targets in zip(predictions[part], logits, targets, strict=True):
                prediction["response_nll"] = F.cross_entropy(row_logits.float(), row_targets, reduction="sum").item()
                prediction["response_tokens"] = int((row_targets >= 0).sum())
