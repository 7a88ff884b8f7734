"""Tiny random backbones, and rows for them."""

import random
import string

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

TEXT = "we may close your account at any time you agree not liable for loss the a cat dog sun rain tea grows"
WORDS = TEXT.split()
SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
LETTERS = string.ascii_lowercase + string.digits
VOCABULARY = [*SPECIAL.values(), *WORDS, *(LETTERS + string.punctuation).replace("a", ""), *(f"##{c}" for c in LETTERS)]
IDS = {"vocab_size": len(VOCABULARY), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
SEQ2SEQ = {
    "bart": {
        **dict.fromkeys(("encoder_layers", "decoder_layers", "encoder_attention_heads", "decoder_attention_heads"), 2),
        **{"d_model": 16, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24, "init_std": 0.3, "dropout": 0.0},
    },
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2, "dropout_rate": 0.0},
}
ENCODER = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 130}
NO_DROPOUT = {"intermediate_size": 24, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
ENCODERS = {"bert": ENCODER | NO_DROPOUT, "roberta": ENCODER | NO_DROPOUT}
LABELS = {0: "LTD", 1: "TER", 2: "USE"}
ENTRIES = [
    {"id": "e0", "label": "LTD", "text": "not liable for any loss zqxjk"},
    {"id": "e1", "label": "TER", "text": "we may close the account"},
    {"id": "e2", "label": "TER", "text": "close at any time, for a cat or a dog"},
    {"id": "e3", "label": "LTD", "text": "rain"},
]


def tokenizer(start=True):
    backend = Tokenizer(models.WordPiece({word: index for index, word in enumerate(VOCABULARY)}, unk_token="<unk>"))
    backend.normalizer, backend.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.BertPreTokenizer()
    template = "<s> $A </s>" if start else "$A </s>"
    backend.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("</s>", 2)])
    backend.decoder = decoders.WordPiece()
    special = {name: token for name, token in SPECIAL.items() if start or name != "bos_token"}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **special)


def save_backbones(folder):
    """Kind -> path."""
    for kind, sizes in (SEQ2SEQ | ENCODERS).items():
        torch.manual_seed(0)
        ids = IDS | ({"decoder_start_token_id": 1, "bos_token_id": None} if kind == "t5" else {})
        scale = {"initializer_range": 0.3} if kind in ENCODERS else {}
        config = AutoConfig.for_model(kind, **sizes, **ids, **scale)
        (AutoModelForSeq2SeqLM if kind in SEQ2SEQ else AutoModel).from_config(config).save_pretrained(folder / kind)
        tokenizer(start=kind != "t5").save_pretrained(folder / kind)
    return {kind: str(folder / kind) for kind in SEQ2SEQ | ENCODERS}


def sentence(generator, most=9):
    return " ".join(generator.choices([*WORDS, "odd", "x1"], k=generator.randint(1, most)))


def dialogue_rows(seed, count=3):
    generator, rows = random.Random(seed), []
    for index in range(count):
        documents = [{"title": None, "text": f"{sentence(generator)} {n}"} for n in range(generator.randint(1, 6))]
        roles = ["user", "assistant"] * 3
        messages = [{"role": role, "content": sentence(generator)} for role in roles[: generator.choice([1, 3, 5])]]
        gold = generator.choice([[], *([n] for n in range(len(documents)))])
        response = documents[gold[0]]["text"] if gold else sentence(generator)
        rows.append(
            {"id": f"{index}", "messages": messages, "documents": documents, "response": response, "gold": gold}
        )
    return rows


def classification_rows(seed, count=4):
    generator, rows = random.Random(seed), []
    for index in range(count):
        linked = generator.sample(ENTRIES, generator.randint(0, 2))
        rows.append(
            {
                "id": f"{index}",
                "group": f"g{index % 5}",
                "text": sentence(generator, 14),
                "labels": sorted({entry["label"] for entry in linked}),
                "links": [entry["id"] for entry in linked],
            }
        )
    return rows
