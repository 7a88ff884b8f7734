"""The part of the model card that holds for every K-Mine checkpoint."""

USAGE = """
## Use

A K-Mine model replies to a conversation from a pool of sentences, and says which one it used.
It needs only `torch` and `transformers`.

```python
from transformers import pipeline

reply = pipeline("grounded-dialogue", REPO, trust_remote_code=True)
messages = [{"role": "user", "content": "What does a metronome do?"}]
documents = ["A metronome clicks at a steady rate.", "A sundial tells the time by a shadow."]
print(reply({"messages": messages, "documents": documents}))
```

## Limits

- The checkpoint holds no knowledge: pass the documents with each turn, one sentence each.
- The weights say what the decoder was given. The reply can still misstate it, or add to it.
- A document or an utterance is cut to the size in `processor_config.json`.
"""
