"""The part of the model card that holds for every GroundedSPP checkpoint."""

USAGE = """
## Use

A GroundedSPP model labels a text from the words that it highlights, and names the knowledge-base entries behind
each label. It needs only `torch` and `transformers`.

```python
from transformers import pipeline

entries = [{"id": "example", "text": "Put the entries of your knowledge base here."}]
classify = pipeline("grounded-classification", REPO, knowledge=entries, trust_remote_code=True)
print(classify("This is one clause of a longer document."))
```

If `config.json` has a `knowledge_source`, leave `knowledge` out to fetch the base that the model was trained with.

## Limits

- The checkpoint holds no knowledge. Results depend on the base, and the scores below are with the training base.
- It reads one clause at a time, without the text around it.
- Its labels are a model's output, and not legal advice.
"""
