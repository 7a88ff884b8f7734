import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel
from transformers.utils import ModelOutput, logging

from .configuration_grounded_spp import GroundedSPPConfig
from .cpu_linear import cpu_linear
from .decisions import agreeing_entries, predicted_labels, probabilities
from .encoded_base import EncodedBase, encode_blocks
from .encoders import GRUEncoder, Standardiser, TransformerEncoder, VectorPredictor, Words, load_encoder, to_words
from .faithfulness import faithfulness_terms
from .knowledge import KnowledgeBase
from .losses import (
    classification_loss,
    contiguity_loss,
    entry_label_logits,
    knowledge_loss,
    owned_label_loss,
    sparsity_loss,
)
from .overlap import WordOverlap
from .phrase_selection import OVERLAP_SCALE, PhraseSelector
from .pipeline_grounded_spp import GroundedClassificationPipeline  # noqa: F401  (saving copies only imported files)
from .portable import Portable
from .processing_grounded_spp import GroundedSPPProcessor
from .selection import Pairs, PublishedSelector, hard_gumbel, margin
from .stamp import weights_stamp
from .targets import class_targets, link_targets
from .usage import USAGE
from .word_vectors import word_vectors

logger = logging.get_logger("transformers.grounded_spp")


@dataclass
class GroundedSPPOutput(ModelOutput):
    """B texts of T words and C labels, against M entries of E words.

    Args:
        loss: The weighted sum of `losses`, when labels are given.
        logits: [B, C], from the highlight alone.
        highlight_logits: [B, T, 2], each word's from the entry that wants it most.
        highlight_mask: [B, T], the ungated union of `pair_highlight_mask`.
        knowledge_logits: [B, M, 2], the comparer's.
        knowledge_score: [B, M], their difference.
        knowledge_mask: [B, M], the gate: the entries that are named.
        pair_highlight_mask: [B, M, T], the words of the text that match each entry.
        knowledge_highlight_mask: [B, M, E], the words of each entry that match the text.
        predicted: [B, C], the labels that are reported.
        losses: Each loss by name, unweighted.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    highlight_logits: Tensor | None = None
    highlight_mask: Tensor | None = None
    knowledge_logits: Tensor | None = None
    knowledge_score: Tensor | None = None
    knowledge_mask: Tensor | None = None
    pair_highlight_mask: Tensor | None = None
    knowledge_highlight_mask: Tensor | None = None
    predicted: Tensor | None = None
    losses: dict[str, Tensor] | None = None


class GroundedSPPModel(Portable):
    """A classifier that reads only the words it highlights, and names the entries behind its label.

    ```python
    model = AutoModel.from_pretrained(repo, trust_remote_code=True)
    model.load_knowledge(processor.load_knowledge(entries))
    output = model(**processor.collate(rows))
    ```
    """

    config: GroundedSPPConfig
    config_class = GroundedSPPConfig
    usage = USAGE

    def __init__(self, config: GroundedSPPConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.encoder: GRUEncoder | TransformerEncoder
        if config.backbone is None:
            self.encoder = GRUEncoder(config)
        else:
            self.encoder = TransformerEncoder(backbone or AutoModel.from_config(config.backbone))
        size, self.published = self.encoder.size, config.selector == "published"
        self.selector: PublishedSelector | PhraseSelector
        self.entry_encoder: Any = None
        if self.published:
            self.selector = PublishedSelector(config, size, self.encoder.pool)
        else:
            vector_size = self.get_input_embeddings().embedding_dim
            self.selector, self.standardiser = PhraseSelector(config, size, vector_size), Standardiser(vector_size)
            self.vector_predictor = VectorPredictor(config, vector_size)
            # A frozen copy reads the base, which is then encoded once for a whole training run.
            self.entry_encoder = copy.deepcopy(self.encoder)
        self.classifier = nn.Linear(size, len(config.label_names))
        self.knowledge: KnowledgeBase | None = None
        self.encoded: tuple[Any, EncodedBase] | None = None
        self.post_init()
        self.freeze()

    @classmethod
    def from_backbone(
        cls,
        name: str,
        gru: bool = False,
        pretrained_vectors: bool = True,
        dropout: float | None = None,
        **settings: Any,
    ) -> Any:
        """An untrained model on the Transformers encoder `name`; `settings` go to the config.

        With `gru`, a GRU takes only that encoder's vocabulary and word vectors; `name` may then be a file of vectors.
        `dropout` replaces each of the encoder's dropout rates.
        """
        backbone = None if Path(name).is_file() else load_encoder(name, dropout)
        if backbone is not None and not gru:
            config = GroundedSPPConfig(**settings)
            config.backbone = backbone.config  # as an argument, it would lose its attention masks
            model = cls(config, backbone)
        else:
            vectors = word_vectors(name) if backbone is None else backbone.get_input_embeddings().weight.detach()
            sizes = {"vocab_size": len(vectors)} | ({"embedding_size": vectors.shape[1]} if pretrained_vectors else {})
            settings.update(sizes)
            model = cls(GroundedSPPConfig(**settings))
            if pretrained_vectors:
                scale = 1 if model.published else 1 / vectors.std()
                model.get_input_embeddings().load_state_dict({"weight": vectors * scale})
        if isinstance(model.selector, PhraseSelector):
            model.entry_encoder.load_state_dict(model.encoder.state_dict())
            model.standardiser.fit(model.get_input_embeddings().weight.detach())
            model.selector.start_as_cosines()
            model.reset_heads()
        model.processor = GroundedSPPProcessor.from_backbone(name)
        return model.train()

    def reset_heads(self) -> None:
        """Forget the labels."""
        self.classifier.reset_parameters()
        if not self.published:
            self.vector_predictor.head.reset_parameters()
            for head in (self.classifier, self.vector_predictor.head):
                nn.init.constant_(head.bias, -2.5)  # labels are rare

    def processor_class(self) -> Any:
        return GroundedSPPProcessor

    def freeze(self) -> None:
        if self.entry_encoder is not None:
            self.entry_encoder.requires_grad_(False)
        if self.config.freeze_embeddings:
            self.get_input_embeddings().requires_grad_(False)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear | nn.Embedding | nn.GRU | nn.LayerNorm):
            module.reset_parameters()
        elif isinstance(module, Standardiser):
            nn.init.zeros_(module.centre)
            nn.init.ones_(module.spread)

    def get_input_embeddings(self) -> Any:
        return self.encoder.get_input_embeddings()

    def lora_targets(self) -> dict[str, Any]:
        """For `LoraConfig(**model.lora_targets())`: adapt the encoder's attention, and train the new heads whole."""
        heads = ["selector", "classifier"] + ["vector_predictor"] * (not self.published)
        attention = r"encoder\.backbone\..*\.(query|value|q|v|[qv]_(proj|lin))"
        return {"target_modules": attention, "modules_to_save": heads}

    def load_knowledge(self, knowledge: KnowledgeBase) -> None:
        """Use this base from now on. It is never saved with the model."""
        if not hasattr(knowledge, "fingerprint"):
            raise TypeError("Tokenise the entries first: `model.load_knowledge(processor.load_knowledge(entries))`.")
        self.explains = knowledge.explains(self.config.label_names)
        if unnamed := int((~self.explains.any(1)).sum()):
            logger.warning("%d entries have a label that is not among %s.", unnamed, self.config.label_names)
        if self.config.knowledge_fingerprint not in (None, knowledge.fingerprint):
            logger.warning("This knowledge base is not the one that the model was trained with.")
        trained = set(self.config.trained_entries or ())
        self.is_new = torch.tensor([bool(trained) and code not in trained for code in knowledge.entry_codes()])
        vocabulary = self.get_input_embeddings().num_embeddings
        self.rarity = knowledge.rarity(vocabulary)
        self.overlap = WordOverlap(knowledge.input_ids.masked_fill(knowledge.word_ids < 0, -1), vocabulary)
        self.knowledge, self.encoded = knowledge, None

    def record_knowledge(self) -> None:
        """Note in the config, by hashes alone, that the loaded base is the one that is trained with."""
        base = self.base()
        self.config.update({"knowledge_fingerprint": base.fingerprint, "trained_entries": sorted(base.entry_codes())})
        self.is_new.fill_(False)

    def base(self) -> KnowledgeBase:
        if self.knowledge is None:
            raise ValueError(
                "No knowledge base is loaded, and a checkpoint never holds one. "
                "Call `model.load_knowledge(processor.load_knowledge(entries))`."
            )
        return self.knowledge

    def vectors(self, input_ids: Tensor) -> Tensor:
        return self.standardiser(self.entry_encoder.get_input_embeddings()(input_ids))

    def read(self, encoder: nn.Module, input_ids: Tensor, attention_mask: Tensor, word_ids: Tensor) -> Words:
        words = to_words(encoder(input_ids, attention_mask), word_ids)
        if self.published:
            return words
        vectors = to_words(self.vectors(input_ids), word_ids).states
        rarity = to_words(self.rarity.to(vectors)[input_ids, None], word_ids).states[..., 0]
        return words._replace(vectors=vectors, rarity=rarity)

    def encode_base(self) -> EncodedBase:
        """The base's word states, kept for as long as the weights that made them stay the same."""
        base = self.base()
        encoder = self.encoder if self.entry_encoder is None else self.entry_encoder.eval()
        encode = partial(encode_blocks, base, partial(self.read, encoder), self.device)
        if self.entry_encoder is None and (self.training or torch.is_grad_enabled()):
            self.encoded = None
            return encode()
        stamp = weights_stamp(encoder)
        if self.encoded is None or self.encoded[0] != stamp:
            with torch.no_grad():
                self.encoded = stamp, encode()
        return self.encoded[1]

    def prior(self, input_ids: Tensor, word_ids: Tensor) -> Tensor:
        """[B, M]: the part of a pair's logit that is not learned."""
        overlap = self.overlap(input_ids.masked_fill(word_ids < 0, -1)).T
        return OVERLAP_SCALE * overlap + self.config.new_entry_bonus * self.is_new.to(overlap)

    def readings(self, input_ids: Tensor, attention_mask: Tensor, word_ids: Tensor, highlight: Tensor) -> Tensor:
        """[readers, B, C] logits from the special tokens and the words of the [B, T] `highlight`, and nothing else."""
        keep = torch.where(word_ids < 0, attention_mask, highlight.gather(1, word_ids.clamp_min(0)))
        if self.published:
            return self.classify(self.encoder(input_ids, attention_mask, keep), keep)[None]
        kept = keep > 0.5  # closed up, so that the gaps cannot carry the label
        order = kept.argsort(dim=1, descending=True, stable=True)[:, : max(1, int(kept.sum(1).max()))]
        ids, kept = input_ids.gather(1, order), kept.gather(1, order)
        return torch.stack(
            [self.classify(self.encoder(ids, kept), kept), self.vector_predictor(self.vectors(ids), kept)]
        )

    def classify(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.classifier(self.encoder.pool(states, mask[:, None])[:, 0])

    def predict(self, input_ids: Tensor, attention_mask: Tensor, word_ids: Tensor, highlight: Tensor) -> Tensor:
        """[B, C] logits under any highlight."""
        return self.readings(input_ids, attention_mask, word_ids, highlight).mean(0)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        word_ids: Tensor,
        labels: Tensor | None = None,
        links: Tensor | None = None,
        knowledge_fingerprint: Tensor | None = None,
        **kwargs: Any,
    ) -> GroundedSPPOutput:
        """Takes what `GroundedSPPProcessor.collate` returns."""
        config, base = self.config, self.encode_base()
        text = self.read(self.encoder, input_ids, attention_mask, word_ids)
        prior = () if self.published else (self.prior(input_ids, word_ids).to(text.states),)
        with cpu_linear(self):
            pairs = self.selector(text, base, *prior)
        highlight, scores = pairs.text_mask.amax(1), margin(pairs.link_logits)
        readings = self.readings(input_ids, attention_mask, word_ids, highlight)
        logits = readings.mean(0)
        predicted, explains = predicted_labels(logits, config), self.explains.to(logits.device)
        if self.published or self.training:
            gate = hard_gumbel(pairs.link_logits, config.gumbel_temperature, self.training)
        else:
            gate = agreeing_entries(scores, predicted, explains, config.link_threshold).to(scores.dtype)
        keenest = margin(pairs.word_logits).argmax(1)[:, None, :, None]
        output = {
            "logits": logits,
            "highlight_logits": pairs.word_logits.take_along_dim(keenest, 1)[:, 0],
            "highlight_mask": highlight,
            "knowledge_logits": pairs.link_logits,
            "knowledge_score": scores,
            "knowledge_mask": gate,
            "pair_highlight_mask": pairs.text_mask,
            "knowledge_highlight_mask": pairs.entry_mask,
            "predicted": predicted,
        }
        if labels is None:
            return GroundedSPPOutput(**output)
        self.forget_scores()
        targets, scores = class_targets(labels, config), scores.float()
        linked = link_targets(links, knowledge_fingerprint, self.base(), scores)
        terms = {
            "classification": (1.0, classification_loss(readings.float(), targets, config.multi_label)),
            "sparsity": (config.sparsity_weight, sparsity_loss(highlight.float(), text.valid, config.word_share)),
            "contiguity": (config.contiguity_weight, contiguity_loss(highlight.float(), text.valid)),
            "knowledge": (config.knowledge_weight, knowledge_loss(scores, linked)),
            "knowledge_sparsity": (
                config.knowledge_sparsity_weight,
                sparsity_loss(gate.float(), torch.ones_like(scores), config.knowledge_share),
            ),
        }
        if not self.published:
            terms |= self.phrase_losses(text, pairs, readings.float(), targets, linked)
        loss = torch.stack([weight * value for weight, value in terms.values() if weight]).sum()
        return GroundedSPPOutput(loss=loss, losses={name: value for name, (_, value) in terms.items()}, **output)

    def phrase_losses(
        self, text: Words, pairs: Pairs, readings: Tensor, targets: Tensor, linked: Tensor
    ) -> dict[str, tuple[float, Tensor]]:
        """No gradient passes through a fixed share of words, so the selector learns from the labels and links."""
        config, explains = self.config, self.explains.to(readings.device)
        owned = explains & (explains.sum(1, keepdim=True) == 1)
        by_words = pairs.word_match.float()
        verdict = entry_label_logits(margin(pairs.link_logits).float(), owned)
        full_text = self.classify(text.states, text.valid).float()
        return {
            "entry_label": (1.0, owned_label_loss(verdict, targets, owned)),
            "word_label": (1.0, owned_label_loss(entry_label_logits(by_words, owned), targets, owned)),
            "word_knowledge": (config.knowledge_weight, knowledge_loss(by_words, linked)),
            "full_text": (1.0, classification_loss(full_text, targets, config.multi_label)),
            "distillation": (config.distillation_weight, owned_label_loss(readings, verdict.detach().sigmoid(), owned)),
        }

    @torch.no_grad()
    def faithfulness(self, batch: dict[str, Tensor], output: Any, rows: Any = slice(None)) -> dict[str, Tensor]:
        """Sufficiency and comprehensiveness of the highlight and of the named entries, for these rows of `output`."""
        texts = {name: batch[name][rows] for name in ("input_ids", "attention_mask", "word_ids")}

        def predict(highlight: Tensor) -> Tensor:
            return probabilities(self.predict(**texts, highlight=highlight), self.config)

        named = output.pair_highlight_mask[rows], output.knowledge_mask[rows], output.predicted[rows]
        return faithfulness_terms(predict, *named)
