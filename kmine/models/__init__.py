"""Registers both models with the Auto classes and the pipelines, and marks their code to be saved with them."""

from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification, AutoProcessor
from transformers.pipelines import PIPELINE_REGISTRY

from .grounded_spp.configuration_grounded_spp import GroundedSPPConfig
from .grounded_spp.modeling_grounded_spp import GroundedSPPModel
from .grounded_spp.pipeline_grounded_spp import GroundedClassificationPipeline
from .grounded_spp.processing_grounded_spp import GroundedSPPProcessor
from .kmine.configuration_kmine import KMineConfig
from .kmine.modeling_kmine import KMineModel
from .kmine.pipeline_kmine import GroundedDialoguePipeline
from .kmine.processing_kmine import KMineProcessor, KMineShortlistProcessor

__all__ = [
    "GroundedClassificationPipeline",
    "GroundedDialoguePipeline",
    "GroundedSPPConfig",
    "GroundedSPPModel",
    "GroundedSPPProcessor",
    "KMineConfig",
    "KMineModel",
    "KMineProcessor",
    "KMineShortlistProcessor",
]


def register(config: Any, model: Any, processor: Any, auto_class: Any, task: str, pipeline: type) -> None:
    AutoConfig.register(config.model_type, config)
    AutoModel.register(config, model)
    auto_class.register(config, model)
    AutoProcessor.register(config, processor)
    PIPELINE_REGISTRY.register_pipeline(task, pipeline_class=pipeline, pt_model=AutoModel)
    config.register_for_auto_class()
    model.register_for_auto_class()
    processor.register_for_auto_class()


register(KMineConfig, KMineModel, KMineProcessor, AutoModelForSeq2SeqLM, "grounded-dialogue", GroundedDialoguePipeline)
register(
    GroundedSPPConfig,
    GroundedSPPModel,
    GroundedSPPProcessor,
    AutoModelForSequenceClassification,
    "grounded-classification",
    GroundedClassificationPipeline,
)
# AutoProcessor finds a class by its saved name, but holds only one class for each config.
AutoProcessor.register(type("KMineShortlistConfig", (KMineConfig,), {}), KMineShortlistProcessor)
