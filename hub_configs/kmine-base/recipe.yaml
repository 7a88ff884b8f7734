task: dialogue
backbone: facebook/bart-base
retriever: sentence-transformers/all-MiniLM-L6-v2
shortlist_size: 3
fusion_temperature: 0.1
slot_size: 56
history_size: 2
utterance_size: 40

learning_rate: 5.0e-5
head_learning_rate: 5.0e-4
per_device_train_batch_size: 8
num_train_epochs: 2
warmup_steps: 0.05
min_steps: 40
max_cpu_steps: 300
