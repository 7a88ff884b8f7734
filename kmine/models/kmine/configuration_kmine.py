from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from .portable import check_format

FORMAT_VERSION = 1
MODEL = "modeling_kmine.KMineModel"


class KMineConfig(PreTrainedConfig):
    """Settings of a `KMineModel`. The defaults are the published model's.

    Args:
        backbone: The encoder-decoder's config.
        retriever: A sentence encoder's config. With one, a first stage shortlists the pool and the response teaches.
        fusion: "softmax", "mean" or "max".
        selection_weight: The paper's lambda. At 0, nothing reads `gold`.
        slot_size: Tokens in a candidate's slot, the start token included.
        sampled_candidates: About how many candidates a turn are back-propagated in training, for the same gradient
            in expectation. None back-propagates all.
        shortlist_size: How many candidates the first stage hands on.
        fusion_temperature: Divides the scores before the softmax at inference.
        card: What the model card says of the training: base model, data and scores.
        format_version: Version of the checkpoint format.
    """

    model_type = "kmine"
    sub_configs: ClassVar = {"backbone": AutoConfig, "retriever": AutoConfig}
    has_no_defaults_at_init = True
    keys_to_ignore_at_inference: ClassVar = ["prior_scores", "generation_loss", "selection_loss"]

    backbone: Any = None
    retriever: Any = None
    fusion: str = "softmax"
    selection_weight: float = 0.0
    slot_size: int = 32
    sampled_candidates: int | None = None
    shortlist_size: int = 3
    fusion_temperature: float = 1.0
    card: dict[str, Any] | None = None
    format_version: int = FORMAT_VERSION
    is_encoder_decoder: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self, kwargs.get("model_type"), FORMAT_VERSION)
        if self.fusion not in ("softmax", "mean", "max"):
            raise ValueError(f"fusion must be 'softmax', 'mean' or 'max', not {self.fusion!r}.")
        if not 0 <= self.selection_weight <= 1:
            raise ValueError(f"selection_weight must be between 0 and 1, not {self.selection_weight}.")
        if self.shortlist_size < 1 or self.fusion_temperature <= 0:
            raise ValueError("shortlist_size and fusion_temperature must be above 0.")
        for name in self.sub_configs:
            if isinstance(part := getattr(self, name), dict):
                setattr(self, name, AutoConfig.for_model(**part))
        kwargs.setdefault("auto_map", {"AutoModel": MODEL, "AutoModelForSeq2SeqLM": MODEL})
        pipeline = {"impl": "pipeline_kmine.GroundedDialoguePipeline", "pt": ["AutoModel"]}
        kwargs.setdefault("custom_pipelines", {"grounded-dialogue": pipeline})
        super().__post_init__(**kwargs)

    def get_text_config(self, *args: Any, **kwargs: Any) -> PreTrainedConfig:
        return self if self.backbone is None else self.backbone.get_text_config(*args, **kwargs)
