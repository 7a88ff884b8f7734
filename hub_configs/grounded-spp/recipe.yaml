task: classification
backbone: sentence-transformers/all-MiniLM-L6-v2
selector: phrase
word_share: 0.22  # with the 4 extra words, a third of a contract
dropout: 0.0
freeze_embeddings: true
knowledge_weight: 8.0
sparsity_weight: 0.0  # the phrase selector keeps its share, in runs, by construction
contiguity_weight: 0.0

flagged_share: 0.25
fit_thresholds: true
learning_rate: 1.0e-4
head_learning_rate: 2.0e-3
weight_decay: 0.01
per_device_train_batch_size: 16
num_train_epochs: 1
warmup_steps: 0.06
min_steps: 150
