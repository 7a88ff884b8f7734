from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from .portable import check_format

FORMAT_VERSION = 1
MODEL = "modeling_grounded_spp.GroundedSPPModel"


class GroundedSPPConfig(PreTrainedConfig):
    """Settings of a `GroundedSPPModel`. The defaults are the published model's.

    Args:
        backbone: A Transformers encoder's config, or None for the GRU.
        vocab_size, embedding_size, gru_size: The GRU's vocabulary, word vectors and state (each direction).
        freeze_embeddings: Leave the word vectors as they are.
        selector: "published" samples each word by itself; "phrase" keeps a fixed share of the text, in phrases.
        comparer_size: Width of the comparer's hidden layer.
        word_share: Share of the words to keep: the sparsity target, or the phrase selector's budget.
        extra_words: Words that the phrase selector keeps beyond that share, up to half of a short text.
        gumbel_temperature: Temperature of the sampled highlights and gate.
        highlight_noise: Spread of the noise on the phrase selector's word scores in training.
        distillation_weight: Weight of the loss by which the phrase selector teaches the predictor.
        sparsity_weight, contiguity_weight, knowledge_weight, knowledge_sparsity_weight: Weights of the losses.
        knowledge_share: Target of the knowledge sparsity loss.
        label_thresholds: Label -> probability from which it is reported; 0.5 for a label that is not listed.
        link_threshold: Probability from which an entry is named.
        knowledge_source: `{"dataset": id, "revision": sha}` of the Hub dataset that held the training base.
        knowledge_fingerprint: Hash of the training base.
        trained_entries: Hash of each entry's text in the training base.
        new_entry_bonus: Added by the phrase selector to the logit of any other entry, which training never raised.
        card: What the model card says of the training: base model, data and scores.
        format_version: Version of the checkpoint format.
    """

    model_type = "grounded_spp"
    sub_configs: ClassVar = {"backbone": AutoConfig}
    keys_to_ignore_at_inference: ClassVar = [
        "losses",
        "predicted",
        "highlight_logits",
        "pair_highlight_mask",
        "knowledge_highlight_mask",
    ]

    backbone: Any = None
    vocab_size: int = 10_000
    embedding_size: int = 128
    gru_size: int = 128
    freeze_embeddings: bool = False
    selector: str = "published"
    comparer_size: int = 128
    word_share: float = 0.15
    extra_words: int = 4
    gumbel_temperature: float = 1.0
    highlight_noise: float = 2.0
    distillation_weight: float = 1.0
    sparsity_weight: float = 1.0
    contiguity_weight: float = 2.0
    knowledge_weight: float = 1.0
    knowledge_sparsity_weight: float = 0.0
    knowledge_share: float = 0.15
    label_thresholds: dict[str, float] | None = None
    link_threshold: float = 0.5
    knowledge_source: dict[str, str] | None = None
    knowledge_fingerprint: int | None = None
    trained_entries: list[int] | None = None
    new_entry_bonus: float = 1.5
    card: dict[str, Any] | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self, kwargs.get("model_type"), FORMAT_VERSION)
        if self.selector not in ("published", "phrase"):
            raise ValueError(f"selector must be 'published' or 'phrase', not {self.selector!r}.")
        if not 0 < self.word_share <= 1:
            raise ValueError(f"word_share must be above 0 and at most 1, not {self.word_share}.")
        if isinstance(self.backbone, dict):
            self.backbone = AutoConfig.for_model(**self.backbone)
        kwargs.setdefault("auto_map", {"AutoModel": MODEL, "AutoModelForSequenceClassification": MODEL})
        pipeline = {"impl": "pipeline_grounded_spp.GroundedClassificationPipeline", "pt": ["AutoModel"]}
        kwargs.setdefault("custom_pipelines", {"grounded-classification": pipeline})
        super().__post_init__(**kwargs)

    @property
    def multi_label(self) -> bool:
        return self.problem_type != "single_label_classification"

    @property
    def label_names(self) -> list[str]:
        return [name for _, name in sorted((self.id2label or {}).items())]
