"""What makes a saved or pushed model work with nothing else: its processor and its card travel with it."""

import tempfile
from pathlib import Path
from typing import Any, ClassVar

from huggingface_hub import HfApi, ModelCard
from transformers import PreTrainedModel
from transformers.utils import cached_file

from .card import model_card

HUB_ARGUMENTS = ("cache_dir", "local_files_only", "revision", "subfolder", "token")
PROCESSOR_FILE = "processor_config.json"


def check_format(config: Any, saved_type: str | None, newest: int) -> None:
    if saved_type not in (None, config.model_type):
        raise ValueError(
            f"This is a {saved_type} model, not a {config.model_type} checkpoint. "
            f"Build one on it with `from_backbone`, or with `kmine train RECIPE --set backbone=...`."
        )
    if config.format_version > newest:
        raise ValueError(
            f"This checkpoint has format_version {config.format_version} and this code reads up to {newest}. "
            "Upgrade kmine, or load it with trust_remote_code=True where kmine is not imported."
        )


class Portable(PreTrainedModel):
    """`processor` is saved beside the weights, unless one is there already."""

    accepts_loss_kwargs = False  # the loss is a mean, which Trainer must scale for accumulation
    usage: ClassVar[str]  # the card's sections on use and limits, with REPO for the repository
    processor: Any = None
    supports_gradient_checkpointing = True
    _supports_sdpa = True

    def freeze(self) -> None:
        """Switch off the gradient of the parts that never train."""
        raise NotImplementedError

    def processor_class(self) -> Any:
        raise NotImplementedError

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        name, hub = pretrained_model_name_or_path, {key: kwargs[key] for key in HUB_ARGUMENTS if kwargs.get(key)}
        loaded = super().from_pretrained(name, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model.freeze()  # loading makes every weight trainable
        try:
            cached_file(name, PROCESSOR_FILE, **hub)
        except OSError:
            return loaded
        model.processor = model.processor_class().from_pretrained(
            name, config=model.config, trust_remote_code=False, **hub
        )
        model.processor.register_for_auto_class()
        return loaded

    def save_pretrained(self, save_directory: Any, is_main_process: bool = True, *args: Any, **kwargs: Any) -> None:
        if is_main_process and self.processor is not None and not Path(save_directory, PROCESSOR_FILE).exists():
            self.processor.save_pretrained(save_directory)
        super().save_pretrained(save_directory, is_main_process, *args, **kwargs)

    def forget_scores(self) -> None:
        """Training makes the card's figures stale."""
        if self.training and self.config.card:
            self.config.card = {"base_model": self.config.card.get("base_model")}

    def card(self, repo_id: str, tags: list[str] | None = None) -> ModelCard:
        facts = self.config.card or {}
        return model_card(repo_id, self.usage, ["kmine", *self.config.custom_pipelines, *(tags or [])], **facts)

    def push_to_hub(  # type: ignore[override]
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: bool | str | None = None,
        revision: str | None = None,
        max_shard_size: int | str = "50GB",
        tags: list[str] | None = None,
        **commit: Any,
    ) -> Any:
        """Upload the weights, the code, the processor and a new card, in one commit."""
        api = HfApi(token=token)
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        if revision is not None and not revision.startswith("refs/pr"):
            api.create_branch(repo_id, branch=revision, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder, max_shard_size=max_shard_size)
            self.card(repo_id, [*(self.model_tags or []), *(tags or [])]).save(Path(folder, "README.md"))
            return api.upload_folder(repo_id=repo_id, folder_path=folder, revision=revision, **commit)
