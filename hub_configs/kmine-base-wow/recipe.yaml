task: dialogue
backbone: facebook/bart-base
slot_size: 32
history_size: 3
sampled_candidates: 8  # the paper's gradient in expectation; null gives it exactly

learning_rate: 2.0e-5
head_learning_rate: 5.0e-4
per_device_train_batch_size: 1
gradient_accumulation_steps: 64
per_device_eval_batch_size: 1
num_train_epochs: 8
warmup_steps: 100
logging_steps: 1
