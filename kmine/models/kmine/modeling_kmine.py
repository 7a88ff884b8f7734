import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForSeq2SeqLM, GenerationConfig, GenerationMixin
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import ModelOutput

from .configuration_kmine import KMineConfig
from .cpu_linear import cpu_linear
from .encoding import Chunk, encode_pairs, pair_up
from .first_stage import FirstStage, shortlist, teacher_loss, teaching_logits
from .fusion import fuse, fusion_weights, localisation, sample_gradients, scorer_input, selection_loss
from .pipeline_kmine import GroundedDialoguePipeline  # noqa: F401  (saving copies only imported files)
from .portable import Portable
from .processing_kmine import PROCESSOR_ONLY, TAGS, KMineProcessor, KMineShortlistProcessor
from .usage import USAGE

POOL_INPUTS = ("input_ids", "attention_mask", "last_utterance_mask", "knowledge_ids")
FIRST_STAGE_INPUTS = ("document_ids", "utterance_ids", "agent_mask")
ANSWERS = ("labels", "response_ids", "gold")


@dataclass
class KMineOutput(ModelOutput):
    """B turns of up to m candidates: a row's documents, then "no knowledge", then padding.

    Args:
        loss: (1 - lambda) L_RG + lambda L_KS, plus the teacher's loss where there is a first stage.
        logits: [B, R, V], the decoder's.
        knowledge_weights: [B, m], exactly those of the fusion; 0 for padding and off the shortlist.
        knowledge_scores: [B, m], which rank the whole pool; -inf for padding.
        loc: [B], the localisation measure.
        prior_scores: [B, m], the first stage's.
        generation_loss, selection_loss: The two parts of `loss`.
        fused_states, fused_mask: [B, L, D] and [B, L], all that the decoder reads. Only `fuse` returns them.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    knowledge_weights: Tensor | None = None
    knowledge_scores: Tensor | None = None
    loc: Tensor | None = None
    prior_scores: Tensor | None = None
    generation_loss: Tensor | None = None
    selection_loss: Tensor | None = None
    fused_states: Tensor | None = None
    fused_mask: Tensor | None = None


class KMineModel(Portable, GenerationMixin):
    """An encoder-decoder that scores and fuses candidate sentences before its decoder.

    ```python
    model = AutoModel.from_pretrained(repo, trust_remote_code=True)
    batch = processor.collate(rows)
    model(**batch).loss, model.generate(**batch), model.select(**batch).knowledge_weights
    ```
    """

    config: KMineConfig
    config_class = KMineConfig
    usage = USAGE

    def __init__(self, config: KMineConfig, backbone: Any = None, retriever: Any = None) -> None:
        super().__init__(config)
        self.backbone = backbone or AutoModelForSeq2SeqLM.from_config(config.backbone)
        self.scorer = nn.Linear(2 * config.backbone.hidden_size, 1)
        self.first_stage = None
        if config.retriever is not None:
            self.first_stage = FirstStage(retriever or AutoModel.from_config(config.retriever))
        self.post_init()
        self.freeze()

    @classmethod
    def from_backbone(cls, name: str, retriever: str | None = None, **settings: Any) -> Any:
        """An untrained model on the encoder-decoder `name`; `settings` go to the config and the processor."""
        backbone = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
        encoder = None if retriever is None else AutoModel.from_pretrained(retriever, dtype=torch.float32)
        processor = KMineProcessor.from_backbone(name, retriever, **settings)
        tokenizer = processor.tokenizer
        tokens = {key: getattr(tokenizer, key) for key in ("pad_token_id", "bos_token_id", "eos_token_id")}
        config = KMineConfig(**tokens, **{key: settings[key] for key in settings.keys() - PROCESSOR_ONLY})
        # Passed as arguments, the live configs would lose their attention masks.
        config.backbone, config.retriever = backbone.config, encoder and encoder.config
        model = cls(config, backbone, encoder)
        model.processor = processor
        if len(tokenizer) > backbone.config.vocab_size:
            model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        with torch.no_grad():
            for table in (model.get_input_embeddings().weight, model.get_output_embeddings().weight):
                for tag in TAGS.values():  # each starts as the word that it spells
                    word = tokenizer(tag.strip("<>"), add_special_tokens=False)["input_ids"]
                    table[tokenizer.convert_tokens_to_ids(tag)] = table[word].mean(0)
            if model.first_stage is not None:  # the scores start as the sentence encoder's cosines
                for layer in (model.scorer, model.first_stage.ranker.correction):
                    layer.weight.zero_()
        model.generation_config = GenerationConfig(
            **tokens,
            decoder_start_token_id=backbone.generation_config.decoder_start_token_id,
            forced_bos_token_id=tokenizer.bos_token_id,
            max_new_tokens=48,
            # Spelled out, since an unset field takes the backbone's value.
            num_beams=1,
            early_stopping=False,
            no_repeat_ngram_size=0 if encoder is None else 3,
            min_length=0,
            length_penalty=1.0,
            use_cache=True,
        )
        return model.train()

    def processor_class(self) -> Any:
        return KMineProcessor if self.first_stage is None else KMineShortlistProcessor

    def freeze(self) -> None:
        if self.first_stage is not None:
            self.first_stage.retriever.requires_grad_(False)

    def lora_targets(self) -> dict[str, Any]:
        """For `LoraConfig(**model.lora_targets())`: adapt the backbone's attention, and train the new heads whole."""
        heads = ["scorer"] + ["ranker"] * (self.first_stage is not None)
        return {"target_modules": r"backbone\..*\.(q|v|q_proj|v_proj)", "modules_to_save": heads}

    def get_encoder(self, *args: Any, **kwargs: Any) -> Any:
        return self.backbone.get_encoder()

    def get_input_embeddings(self) -> Any:
        return self.backbone.get_input_embeddings()

    def get_output_embeddings(self) -> Any:
        return self.backbone.get_output_embeddings()

    def keep_head(self) -> None:
        """T5's config always says "tied", which would replace a head of its own by the input embedding."""
        head, table = self.get_output_embeddings().weight, self.get_input_embeddings().weight
        if not (head.is_meta or table.is_meta or torch.equal(head, table)):
            self.backbone.config.tie_word_embeddings = False

    def tie_weights(self, *args: Any, **kwargs: Any) -> None:
        if not (args or kwargs):  # a user's call; while loading, the weights are not all there yet
            self.keep_head()
        super().tie_weights(*args, **kwargs)

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> Any:
        self.keep_head()
        return self.backbone.resize_token_embeddings(*args, **kwargs)

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        return self.backbone.prepare_decoder_input_ids_from_labels(labels)

    def score(self, chunks: Any, like: Tensor) -> Tensor:
        """[B, m]: Linear([CLS; mean(LU)]) for each encoded pair, and -inf elsewhere."""
        scored = [(chunk.turn, chunk.candidate, self.scorer(scorer_input(chunk))[:, 0].float()) for chunk in chunks]
        turn, candidate, scores = map(torch.cat, zip(*scored, strict=True))
        return scores.new_full(like.shape, -torch.inf).index_put((turn, candidate), scores)

    def encode(self, batch: dict[str, Any], chosen: Tensor, scores_only: bool, gold: Tensor | None) -> Any:
        """The chosen candidates' chunks: a list or, when only scores are wanted, an iterator that keeps none."""
        config, learning = self.config, self.training and torch.is_grad_enabled()
        history = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -1)
        pairs = pair_up(batch["knowledge_ids"], history, batch["last_utterance_mask"], chosen, config.slot_size)
        encoder = self.get_encoder()
        recompute = torch.is_grad_enabled() and (self.first_stage is None or encoder.gradient_checkpointing)
        encoded = encode_pairs(encoder, pairs, scores_only, recompute)
        if scores_only:
            return encoded
        chunks: list[Chunk] = list(encoded)
        if not (learning and config.sampled_candidates):
            return chunks
        with torch.no_grad():
            scores = self.score(chunks, chosen)
            importance = fusion_weights(scores, config.fusion)
            if gold is not None:  # L_KS reaches a candidate by its softmax weight, and the gold always
                importance = importance + scores.softmax(-1) + 2 * gold
        return sample_gradients(chunks, importance, config.sampled_candidates * len(chosen))

    def weigh(self, batch: dict[str, Any], scores_only: bool = False) -> dict[str, Any]:
        """Everything before the decoder. Only in training do the answers in `batch` reach the weights."""
        config, valid = self.config, batch["knowledge_ids"][..., 0] >= 0
        gold = batch["gold"] > 0 if config.selection_weight and batch.get("gold") is not None else None
        chosen, prior, teacher = valid, None, None
        if self.first_stage is not None:
            inputs = {name: batch[name] for name in FIRST_STAGE_INPUTS}
            evidence = self.first_stage.evidence(valid, **inputs, response_ids=batch.get("response_ids"))
            prior = self.first_stage.ranker(evidence.features, valid)
            teacher = None if batch.get("response_ids") is None else teaching_logits(evidence.teacher, gold)
            chosen = shortlist(prior, config.shortlist_size, teacher if self.training else None)
        chunks = self.encode(batch, chosen, scores_only, gold)
        scores = logits = own = self.score(chunks, valid)
        loss = None if gold is None else config.selection_weight * selection_loss(own, gold & chosen)
        if prior is not None:
            logits = prior + own
            lowest = own.masked_fill(~chosen, torch.inf).amin(1, keepdim=True)
            scores = prior + (own - lowest).masked_fill(~chosen, 0)  # the shortlist stays ahead of the rest
        if teacher is not None and prior is not None:
            losses = teacher_loss(prior, teacher) + (teacher_loss(own, teacher) if self.training else 0)
            loss = (losses if gold is None else losses * torch.where(gold.any(-1), config.selection_weight, 1)).mean()
        if not self.training:
            logits = logits / config.fusion_temperature
        elif teacher is not None:  # the posterior, so that the decoder learns to trust what it is given
            logits = logits + teacher
        weights = fusion_weights(logits, config.fusion)
        output = {
            "knowledge_weights": weights,
            "knowledge_scores": scores,
            "loc": localisation(scores.detach().softmax(-1), valid.sum(-1)),
            "prior_scores": prior,
            "selection_loss": loss,
        }
        if not scores_only:
            used, length = weights > 0 if config.fusion == "max" else chosen, batch["input_ids"].shape[1]
            output["fused_states"], output["fused_mask"] = fuse(chunks, weights, used, config.slot_size + length)
        return output

    @torch.no_grad()
    def select(self, **batch: Any) -> KMineOutput:
        """Weights and scores, without the decoder."""
        return KMineOutput(**self.weigh({key: batch[key] for key in batch.keys() - ANSWERS}, scores_only=True))

    @torch.no_grad()
    def fuse(self, **batch: Any) -> KMineOutput:
        """As `select`, with the fused states too: `generate(fusion=model.fuse(**batch))` encodes only once."""
        return KMineOutput(**self.weigh({key: batch[key] for key in batch.keys() - ANSWERS}))

    def decode(self, states: Tensor, mask: Tensor, **targets: Tensor | None) -> Any:
        """The decoder on the fused states, which are its only input."""
        fused = BaseModelOutput(last_hidden_state=states)
        with cpu_linear(self):
            return self.backbone(encoder_outputs=fused, attention_mask=mask, use_cache=False, **targets)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        last_utterance_mask: Tensor,
        knowledge_ids: Tensor,
        document_ids: Tensor | None = None,
        utterance_ids: Tensor | None = None,
        agent_mask: Tensor | None = None,
        labels: Tensor | None = None,
        response_ids: Tensor | None = None,
        gold: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        **kwargs: Any,
    ) -> KMineOutput:
        """Takes what `KMineProcessor.collate` returns. Without a response, it is `select` with gradients."""
        values = (
            input_ids,
            attention_mask,
            last_utterance_mask,
            knowledge_ids,
            document_ids,
            utterance_ids,
            agent_mask,
        )
        batch = dict(zip((*POOL_INPUTS, *FIRST_STAGE_INPUTS), values, strict=True))
        if labels is None and decoder_input_ids is None:
            return KMineOutput(**self.weigh(batch, scores_only=True))
        self.forget_scores()
        if self.training and self.config.selection_weight and gold is None:
            raise ValueError("selection_weight is above 0, but the batch has no gold. Set `processor.use_gold = True`.")
        output = self.weigh(batch | {"response_ids": response_ids, "gold": gold})
        states, mask = output.pop("fused_states"), output.pop("fused_mask")
        decoded = self.decode(states, mask, labels=labels, decoder_input_ids=decoder_input_ids)
        if labels is not None:
            selection = 0 if output["selection_loss"] is None else output["selection_loss"]
            output["loss"] = (1 - self.config.selection_weight) * decoded.loss + selection
        return KMineOutput(logits=decoded.logits, generation_loss=decoded.loss, **output)

    def generate(self, fusion: Any = None, **kwargs: Any) -> Any:  # type: ignore[override]
        """The backbone's `generate` on the fused states: greedy, beam or sampled."""
        batch = {name: kwargs.pop(name) for name in (*POOL_INPUTS, *FIRST_STAGE_INPUTS, *ANSWERS) if name in kwargs}
        fusion = self.fuse(**batch) if fusion is None else fusion
        self.backbone.generation_config = copy.copy(self.generation_config)  # only the wrapper's is saved
        if kwargs.get("max_length") is not None:
            self.backbone.generation_config.max_new_tokens = None
        states = BaseModelOutput(last_hidden_state=fusion.fused_states)
        with cpu_linear(self):
            return self.backbone.generate(encoder_outputs=states, attention_mask=fusion.fused_mask, **kwargs)
